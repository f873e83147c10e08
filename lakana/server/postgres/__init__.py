"""The SQL port: PostgreSQL's wire protocol, read-only, in front of the same reader as REST."""
