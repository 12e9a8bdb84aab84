"""What `--demo` serves: recordings, and made-up activity on top of them."""
