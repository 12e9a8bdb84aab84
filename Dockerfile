# Debian 13 has Slurm 24.11's commands. docs/operator/containers.md says how to build for other controllers.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && apt-get clean && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/hpc-exporter \
    && /opt/hpc-exporter/bin/pip install --no-cache-dir --constraint requirements.lock . \
    && /opt/hpc-exporter/bin/pip uninstall --yes pip setuptools

FROM python
# libnss-sss lets the commands name users through a mounted SSSD socket.
# systemd-standalone-sysusers keeps Slurm's packages from pulling in systemd.
ARG SLURM_PACKAGES="slurm-client slurm-wlm-jwt-plugin libnss-sss systemd-standalone-sysusers"
# Installing munge makes a key, which no image may hold.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ${SLURM_PACKAGES} \
    && apt-get clean && rm -rf /var/lib/apt/lists/* /etc/munge/munge.key \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} + \
    && useradd --uid 65532 --user-group --home-dir /nonexistent --shell /usr/sbin/nologin hpc-exporter \
    && install -d -o 65532 -g 65532 -m 0700 /var/lib/hpc-exporter
COPY --from=build /opt/hpc-exporter /opt/hpc-exporter
COPY packaging/healthcheck.py /opt/hpc-exporter/

LABEL org.opencontainers.image.title="hpc-exporter" \
      org.opencontainers.image.description="Prometheus exporter for Slurm, Work Queue and TaskVine" \
      org.opencontainers.image.licenses="MIT"
ENV PATH=/opt/hpc-exporter/bin:${PATH} \
    XDG_STATE_HOME=/var/lib \
    HPC_EXPORTER_WEB_LISTEN_ADDRESS=:9341
USER 65532:65532
EXPOSE 9341
HEALTHCHECK --interval=30s --timeout=15s --start-period=15s \
    CMD ["python3", "-I", "-S", "/opt/hpc-exporter/healthcheck.py"]
ENTRYPOINT ["hpc-exporter"]
