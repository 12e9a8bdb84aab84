---
- name: Require a package
  ansible.builtin.assert:
    that: hpc_exporter_package is search('[.](rpm|deb)$')
    fail_msg: Set hpc_exporter_package to the path of the rpm or the deb.
    quiet: true

- name: Create the account with the site's uid
  ansible.builtin.user:
    name: hpc-exporter
    uid: "{{ hpc_exporter_uid }}"
    system: true
    home: /var/lib/hpc-exporter
    create_home: false
    shell: /usr/sbin/nologin
  when: hpc_exporter_uid is not none

- name: Install the package
  vars:
    hpc_exporter_copy: /var/cache/hpc-exporter.{{ hpc_exporter_package[-3:] }}
  block:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ hpc_exporter_package }}"
        dest: "{{ hpc_exporter_copy }}"
        mode: "0644"

    - name: Install the deb
      ansible.builtin.apt:
        deb: "{{ hpc_exporter_copy }}"
      when: hpc_exporter_copy.endswith('.deb')

    - name: Install the rpm
      ansible.builtin.package:
        name: "{{ hpc_exporter_copy }}"
        state: present
        disable_gpg_check: true  # `make dist` does not sign it
      when: hpc_exporter_copy.endswith('.rpm')

- name: Write the settings beside those in use
  ansible.builtin.template:
    src: config.yml.j2
    dest: /etc/hpc-exporter/config.next.yml
    mode: "0644"

- name: Set up the sstat helper
  when: hpc_exporter_sstat_helper | bool
  block:
    - name: Create the folder for the helper's settings
      ansible.builtin.file:
        path: /etc/systemd/system/hpc-exporter-sstat.service.d
        state: directory
        mode: "0755"

    - name: Tell the helper about this site's Slurm
      ansible.builtin.template:
        src: sstat.conf.j2
        dest: /etc/systemd/system/hpc-exporter-sstat.service.d/ansible.conf
        mode: "0644"
      register: hpc_exporter_helper_settings

    # Not a handler, which would run only after the check.
    - name: Stop the helper, which its socket starts again  # noqa: no-handler
      ansible.builtin.systemd_service:
        name: hpc-exporter-sstat.service
        state: stopped
        daemon_reload: true
      when: hpc_exporter_helper_settings is changed

- name: Turn the helper's socket on or off
  ansible.builtin.systemd_service:
    name: hpc-exporter-sstat.socket
    enabled: "{{ hpc_exporter_sstat_helper | bool }}"
    state: "{{ 'started' if hpc_exporter_sstat_helper | bool else 'stopped' }}"

- name: Check the settings and the sources, as the exporter's account
  ansible.builtin.command:
    cmd: >-
      runuser -u hpc-exporter --
      /opt/hpc-exporter/bin/hpc-exporter check --config.file=/etc/hpc-exporter/config.next.yml
    chdir: /
  changed_when: false

- name: Put the checked settings in use
  ansible.builtin.copy:
    src: /etc/hpc-exporter/config.next.yml
    dest: /etc/hpc-exporter/config.yml
    remote_src: true
    mode: "0644"
  notify: Restart the exporter

- name: Start the exporter
  ansible.builtin.systemd_service:
    name: hpc-exporter.service
    enabled: true
    state: started
