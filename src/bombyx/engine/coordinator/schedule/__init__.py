"""Which request goes next, and how soon its host may be asked."""
