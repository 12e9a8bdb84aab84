"""Work Queue and TaskVine: sources, parsers, records and collectors."""
