"""Finding a page's repeating records, and the plain selectors that read them."""
