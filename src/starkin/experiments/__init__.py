"""Experiments that only compose the commands below them."""
