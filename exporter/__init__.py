"""A Prometheus exporter for Slurm, Work Queue and TaskVine."""

__version__ = "0.3.0"
