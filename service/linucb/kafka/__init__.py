"""The transport: Kafka clients, topics, and the reading and writing of what the service stores in them."""
