"""Builders, which say where an asset's rows come from. `registry` lists them."""
