"""Simulated and public data sets."""
