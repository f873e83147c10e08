"""The release. It stands apart, so that a module can name it without importing the SDK."""

__version__ = "0.1.0"
