"""The learning loop, batch in and batch out: events, Decide, the journal, Join, updates and the model.

Nothing here reads a clock or talks to Kafka, so the service, the tests and offline replay run the same logic.
"""
