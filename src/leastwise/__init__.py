"""Fast, exact, cross-validated linear regression on real tables."""
