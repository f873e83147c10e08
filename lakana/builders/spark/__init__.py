"""SQL assets that run on Spark."""
