"""Checks the arguments of `Bandit`, which come in whatever shape a notebook has them."""
