"""Rendered pages: speed against the peers, memory over a long crawl, and rows after random kills."""
