---
- name: Restart the exporter
  ansible.builtin.systemd_service:
    name: hpc-exporter.service
    state: restarted
