"""The SQLite file that holds a crawl's state. All its SQL is here, behind methods."""
