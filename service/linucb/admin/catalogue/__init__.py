"""What `linucb arms` works out without Kafka: the plan of an import, and the listing."""
