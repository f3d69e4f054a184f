"""Logging, argument checks, threads and memory: nothing about cytometry."""
