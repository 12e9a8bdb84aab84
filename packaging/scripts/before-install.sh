#!/bin/sh
set -e
# An account that exists is kept, so that a site can give it the same uid on every host.
if ! getent passwd hpc-exporter >/dev/null; then
    getent group hpc-exporter >/dev/null || groupadd --system hpc-exporter
    useradd --system --gid hpc-exporter --shell /usr/sbin/nologin \
        --home-dir /var/lib/hpc-exporter --no-create-home hpc-exporter
fi
