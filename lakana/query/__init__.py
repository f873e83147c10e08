"""Queries: from a table's name to its rows, through grants, policies, views and time travel."""
