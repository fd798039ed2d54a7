"""What every other room stands on. Nothing here knows of pages or crawls."""
