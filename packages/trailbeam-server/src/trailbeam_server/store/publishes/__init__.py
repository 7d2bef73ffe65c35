"""Stores, finds and erases publishes."""
