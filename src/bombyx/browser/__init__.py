"""Rendering in Chromium. The browser has no network: the crawl makes each request for it."""
