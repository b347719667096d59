"""The service's logic, with no Kafka and no clock. Each folder is a box of the architecture diagram."""
