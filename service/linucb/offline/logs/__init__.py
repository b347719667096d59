"""Reads and writes logs of impressions, in the file formats that people have."""
