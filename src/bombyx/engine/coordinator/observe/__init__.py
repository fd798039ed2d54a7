"""What a crawl says about itself while it runs."""
