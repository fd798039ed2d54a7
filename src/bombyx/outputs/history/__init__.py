"""What has changed since the spider's last ok crawl."""
