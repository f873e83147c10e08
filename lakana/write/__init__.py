"""Writes: staging a table's next state, and the one commit that publishes it."""
