"""Files: finding them, and cutting each format into names and chunks."""
