"""Off-policy evaluation: estimates from a log how other policies would have done."""
