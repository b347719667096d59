"""The fault run: steady traffic through replicas and brokers that keep failing, then an audit of what was learned."""
