"""The only code that knows both systems: managers and workers that are Slurm jobs."""
