"""A PostgreSQL table as an output. It needs psycopg, so it is imported on first use."""
