"""Descriptions of what a lake holds: tables, health, runs, audit events, lineage and diffs."""
