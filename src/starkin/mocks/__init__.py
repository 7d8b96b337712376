"""Simulated skies and surveys, with their truth."""
