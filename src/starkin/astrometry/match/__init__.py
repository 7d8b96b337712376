"""Which finds are the same object, and what catalogues call them."""
