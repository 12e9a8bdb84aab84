"""Speed and memory. Run one at a time, on an idle machine: `python -m benchmarks.NAME`."""
