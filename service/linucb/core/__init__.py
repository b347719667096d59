"""The service's logic, with no Kafka and no clock. Its folders are the boxes of the diagram in the architecture."""
