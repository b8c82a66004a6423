"""Methods, their grids, and the choice among them."""
