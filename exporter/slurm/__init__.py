"""Slurm: sources give text, parsers give records, collectors give series."""
