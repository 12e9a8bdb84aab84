"""What the exporter under test loads at its start."""
