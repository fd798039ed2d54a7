"""The `bombyx` command."""
