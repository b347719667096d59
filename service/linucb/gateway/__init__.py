"""The HTTP API in front of Kafka. It keeps no state and has no model; start at `server.py`."""
