"""Erasing rows for good: from every snapshot and clone, and then from the storage."""
