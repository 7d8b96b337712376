"""Where to start looking: seeds from the likelihood, from k-means, and for streams."""
