"""The cases that the rules must pass, and the promtool tests that are written from them."""
