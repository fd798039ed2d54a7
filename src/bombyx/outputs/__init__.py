"""Where committed rows go: the `Output` protocol, delivery, and a file for each format."""
