"""Records to causes and reports. Nothing here does I/O."""
