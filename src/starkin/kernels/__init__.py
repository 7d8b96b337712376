"""Compiled loops: arrays in, arrays out. They import only NumPy and Numba."""
