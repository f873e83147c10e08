"""Copying a lake to another place, and verifying that one is whole."""
