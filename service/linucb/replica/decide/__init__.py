"""Runs Decide: reads the inputs, writes the journal, and sends answers and dead letters."""
