"""The shapes of a model's effects, as numbers and as words."""
