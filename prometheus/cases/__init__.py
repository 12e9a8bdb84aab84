"""What the rules must and must not do. `python -m prometheus` writes these as promtool tests."""
