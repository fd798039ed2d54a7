"""A small shop to practise on, served on this machine."""

from bombyx.demo.server import PracticeSite

__all__ = ["PracticeSite"]
