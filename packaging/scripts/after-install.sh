#!/bin/sh
set -e
if [ ! -d /var/lib/hpc-exporter ]; then
    install -d -m 700 -o hpc-exporter -g "$(id -g hpc-exporter)" /var/lib/hpc-exporter
fi
# An upgrade restarts what was running. A first install starts nothing.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart hpc-exporter-sstat.service hpc-exporter.service || true
fi
