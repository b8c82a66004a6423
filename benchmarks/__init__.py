"""Speed, memory and accuracy of leastwise beside its peers. Run `python -m benchmarks --list`."""
