#!/bin/sh
# dpkg says "remove" and rpm says 0, unless this is an upgrade.
case "$1" in remove | 0)
    if [ -d /run/systemd/system ]; then
        systemctl stop hpc-exporter.service hpc-exporter-sstat.socket hpc-exporter-sstat.service
    fi
    systemctl disable hpc-exporter.service hpc-exporter-sstat.socket 2>/dev/null
esac
exit 0
