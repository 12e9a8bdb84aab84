# Settings for the systemd units. You can set every flag of `hpc-exporter --help-all` here.
# Without changes, the exporter reads Slurm through squeue, and listens on 127.0.0.1:9341.
# It answers its own account, root and prometheus.

#web:
#  listen-address: ":9341"
#  config.file: /etc/hpc-exporter/web.yml
#  allow-user: [prometheus, nginx]

#slurm:
#  command-folder: /opt/slurm/bin
#  sstat-socket: /run/hpc-exporter-sstat.sock

#workqueue:
#  catalog: [catalog.example.org]
