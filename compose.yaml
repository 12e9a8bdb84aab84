# `docker compose up --build`, then open http://127.0.0.1:3000.
# The services share Prometheus's network, so the example files' `localhost` addresses hold here.
name: hpc-exporter

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-beside-prometheus: &beside-prometheus
  <<: *confined
  network_mode: service:prometheus
  depends_on:
    prometheus: {condition: service_started, restart: true}

services:
  exporter:
    <<: *beside-prometheus
    build: .
    command: [--demo]
    environment:
      HPC_EXPORTER_WEB_ALLOW_USER: "*"  # the only accounts in this network are these services'

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:9090:9090
      - 127.0.0.1:9093:9093
      - 127.0.0.1:9341:9341

  alertmanager:
    <<: *beside-prometheus
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes:
      - ./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *beside-prometheus
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # as a viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"  # else admin/admin would log in
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    tmpfs: [/tmp]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  alertmanager:
  grafana:
  prometheus:
