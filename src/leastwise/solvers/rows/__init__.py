"""A problem held as its rows, and the products with it."""
