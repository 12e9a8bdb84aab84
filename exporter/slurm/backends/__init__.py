"""Commands, slurmrestd and saved files: all give the same records."""
