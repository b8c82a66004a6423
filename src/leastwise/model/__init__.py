"""The fitted model: how it is put together, what it predicts and infers, and its file."""
