"""Trying a change before it is deployed: unit tests, previews, and a build in a clone."""
