"""Tables that are already objects: arrays, frames, lazy queries and Dask collections."""
