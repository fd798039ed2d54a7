"""Transports, cookies, proxies and robots.txt: one hop at a time, with no queue in sight."""
