"""What the three labs share: the checks of a whole loop, and putting the parts together."""
