"""Rendering in Chromium. Only this room imports Playwright."""
