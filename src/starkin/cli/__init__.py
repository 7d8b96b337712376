"""Parse options, call the function of the same name, print."""
