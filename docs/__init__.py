"""The manual. `python -m docs` writes the pages that come from the code."""
