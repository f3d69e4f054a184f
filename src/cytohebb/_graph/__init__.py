"""Choosing a matrix, and finding or building a graph on it."""
