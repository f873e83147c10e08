"""DuckDB, sandboxed and under a watchdog: running plans and writing their rows as data files."""
