# Settings for the systemd units. Every flag of `hpc-exporter --help` can stand here.
# As it is, the exporter reads Slurm through squeue, and serves 127.0.0.1:9341.

#web:
#  listen-address: ":9341"
#  config.file: /etc/hpc-exporter/web.yml

#slurm:
#  command-folder: /opt/slurm/bin
#  sstat-socket: /run/hpc-exporter-sstat.sock

#workqueue:
#  catalog: [catalog.example.org]
