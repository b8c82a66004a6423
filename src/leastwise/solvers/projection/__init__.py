"""Principal components and partial least squares."""
