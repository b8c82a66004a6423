"""A fitter for each kind of model: paths and held-out losses for given splits, at whatever precision they need."""
