"""Terms and batches become blocks of numbers: the encoder, bases, one fold's transform, the fitted function."""
