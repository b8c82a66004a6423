"""Squared loss, solved from one pass of moments or from held rows."""
