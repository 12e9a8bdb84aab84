---
# Required: the rpm or deb from `make dist`, as a path on the machine that runs Ansible.
hpc_exporter_package: ""

# The contents of /etc/hpc-exporter/config.yml, such as {web: {listen-address: ":9341"}}.
hpc_exporter_settings: {}

# The uid of the account hpc-exporter. Without it, the package takes a free one on each host.
hpc_exporter_uid: null

# Whether to read every job's usage through the helper that runs sstat as SlurmUser.
hpc_exporter_sstat_helper: false
hpc_exporter_slurm_user: slurm
