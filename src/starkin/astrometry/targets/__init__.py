"""Objects at places that were named in advance."""
