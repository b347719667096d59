"""Reads the journal's past again, to roll back, rebuild or export."""
