"""Materializations, which say what an asset's rows do to its table. `registry` lists them."""
