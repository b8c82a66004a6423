"""Arrays in, arrays and a status out. One algorithm a file."""
