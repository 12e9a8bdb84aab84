"""The settings: their schema, their loading and their value types."""
