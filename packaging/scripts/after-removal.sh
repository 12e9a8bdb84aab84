#!/bin/sh
if [ "$1" = purge ]; then
    rm -rf /var/lib/hpc-exporter
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
fi
exit 0
