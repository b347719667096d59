"""Simulated readers, and an embedded broker to try the service on."""
