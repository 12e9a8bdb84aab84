"""Series of managers and workers that are Slurm jobs."""
