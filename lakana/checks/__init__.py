"""Checks: declaring and compiling them, evaluating them, and what their results decide."""
