"""Text or JSON to records. Nothing here does I/O."""
