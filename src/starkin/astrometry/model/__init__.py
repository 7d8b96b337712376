"""The model of a patch of sky: the likelihood, its priors, the field, and how each is fitted."""
