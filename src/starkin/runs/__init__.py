"""Map a function over parts of the work, and keep a run's record and folder."""
