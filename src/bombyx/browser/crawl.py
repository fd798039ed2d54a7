"""The earlier name of `backend`."""

from bombyx.browser.backend import Role

__all__ = ["Role"]
