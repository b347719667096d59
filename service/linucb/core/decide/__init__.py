"""Decide answers contexts, and writes impressions and rewards to the journal."""
