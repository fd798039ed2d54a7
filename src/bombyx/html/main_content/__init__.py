"""Finding a page's main content: `blocks` measures it, `features` describes each block, `pruning` decides."""
