"""The real engine on a virtual clock, against seeded sites in memory. `python -m simulation` runs it from tests/."""
