"""The public functions and their results: read, run, write, plot."""
