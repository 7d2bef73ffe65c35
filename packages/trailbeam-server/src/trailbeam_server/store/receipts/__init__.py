"""Stores, finds and erases receipts."""
