"""Turns the raw features of contexts into numbers."""
