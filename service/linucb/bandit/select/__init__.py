"""Chooses arms: upper confidence bounds, rankings and their propensities."""
