"""Chunks, seeds, growth, merging and naming: one module per step of a search."""
