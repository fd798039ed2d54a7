"""Telling pages that gave nothing from a site that has blocked the crawl."""
