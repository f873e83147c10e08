"""Automatic refresh: a query's new result, from its last one and the change of its inputs.

`planner` turns the query's tree into relations, by the `rules`. `flow` takes the inputs' changes
up through them, and `refreshing` stages the outcome. Whatever cannot be sure raises `Rebuild`.
"""
