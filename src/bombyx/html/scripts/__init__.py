"""The data that a page's scripts carry, read without running them. Start at `data`."""
