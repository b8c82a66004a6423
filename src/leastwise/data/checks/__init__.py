"""What is checked against all the rows: types, identifiers and levels."""
