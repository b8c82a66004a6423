"""One vector, as its own library holds it, becomes a column in one of the forms of `kinds.columns`."""
