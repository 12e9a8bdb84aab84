apiVersion: v2
name: hpc-exporter
description: Prometheus exporter for Slurm, Work Queue and TaskVine
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
keywords: [prometheus, slurm, taskvine, work-queue]
