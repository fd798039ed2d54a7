"""Transports, cookies, proxies and robots.txt: all that one exchange with a server needs."""
