"""The lasso and the elastic net, with factors and bounds."""
