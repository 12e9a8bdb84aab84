---
# ansible-playbook -i INVENTORY site.yml -e hpc_exporter_package=/path/to/hpc-exporter.rpm
- name: Install hpc-exporter
  hosts: hpc_exporter
  become: true
  roles:
    - hpc_exporter
