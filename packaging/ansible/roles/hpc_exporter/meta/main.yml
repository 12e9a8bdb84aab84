---
galaxy_info:
  author: hpc-exporter
  namespace: hpc_exporter
  description: Installs hpc-exporter, writes its settings, checks them, and starts it.
  license: MIT
  min_ansible_version: "2.15"
dependencies: []
