"""Kafka: clients, topics, and the running parts of a replica, which feed the loop and carry out its results."""
