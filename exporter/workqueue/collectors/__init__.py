"""Records to metric families."""
