"""What is checked against all the rows: types, identifiers, levels, gap marks and leaks."""
