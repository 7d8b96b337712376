"""The experiments of the two papers that `reproduce` repeats, their figures, and their published numbers."""
