"""Methods, folds, grids, scoring and the choice."""
