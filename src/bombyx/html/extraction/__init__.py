"""A page's own product or article, from what it declares and what it shows. Start at `product` or `article`."""
