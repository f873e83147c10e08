"""A project's files, the readers of their settings, and the manifest that they compile to."""
