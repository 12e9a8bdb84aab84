"""What the rules must and must not do. `make generate` writes these as promtool tests."""
