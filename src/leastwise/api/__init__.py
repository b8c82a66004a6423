"""What users call, and the one pipeline behind it."""
