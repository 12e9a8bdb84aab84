"""Records to series; one file a collector."""
