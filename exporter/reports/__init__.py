"""Reports for people: how each is gathered and built, and how it is shown."""
