"""What a fitted function does with each variable, as averages over rows that exist."""
