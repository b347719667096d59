"""The wire format: from the bytes of records to events, and from answers to bytes."""
