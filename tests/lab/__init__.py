"""Real Slurm, CCTools and Prometheus on loopback, for the tests and the benchmarks."""
