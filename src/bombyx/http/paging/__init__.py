"""Going through the pages of a list. `steps` reads one page, and `trail` keeps count from page to page."""
