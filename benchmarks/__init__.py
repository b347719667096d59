"""Timings and learning trials. `python -m benchmarks NAME...` runs some; each prints a Markdown table."""
