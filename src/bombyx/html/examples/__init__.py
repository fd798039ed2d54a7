"""Finding the plain selectors that give back some known values. Start at `learning`."""
