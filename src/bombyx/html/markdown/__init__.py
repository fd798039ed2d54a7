"""HTML as Markdown: `writer` tidies a copy of the tree, with `code` and `tables`, and turbohtml writes it."""
