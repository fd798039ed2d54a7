"""What a request needs before it is sent: a permit, robots.txt, cookies and a login."""
