"""Terms and batches in, blocks of numbers out; and the fitted encoding that prediction reuses."""
