"""Answers kept in one SQLite file, so that the next run costs the site nothing."""
