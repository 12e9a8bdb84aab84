"""Sources, collectors and scrapes. Nothing here knows Slurm or Work Queue."""
