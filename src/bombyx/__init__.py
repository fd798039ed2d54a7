"""Bombyx: an async web-scraping framework that loses nothing in silence.

The public names are listed in __init__.pyi. Each is imported on first use, so that `bombyx --help`
does not wait for an HTML parser.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
