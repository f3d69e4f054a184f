"""Clustering and scoring."""
