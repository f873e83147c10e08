"""Database assets: a table or a query of PostgreSQL, MySQL or SQLite."""
