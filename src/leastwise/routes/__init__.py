"""The ways to fit a dataset: along a grid, with `s` terms, or with absorbed categories. Each gives a `Result`."""
