"""Which requests enter the crawl: start requests, scope, dedupe and traps."""
