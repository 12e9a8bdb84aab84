"""Background calls about single jobs."""
