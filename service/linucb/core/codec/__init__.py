"""The wire format. It decodes records into events, and encodes answers into records."""
