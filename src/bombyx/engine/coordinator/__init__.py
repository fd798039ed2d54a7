"""The one owner of a crawl's shared state. Start at `crawl`."""
