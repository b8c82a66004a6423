"""What plots and reports work out from a table's rows."""
