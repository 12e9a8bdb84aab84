"""Turns listings and accounting into counters. Only `reader` and `state_file` do any I/O."""
