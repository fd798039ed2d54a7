"""`--examples`: from a file of known values to the `scrape` options that give them."""
