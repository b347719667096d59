"""The running service, which connects the core to Kafka. Start reading at `main`."""
