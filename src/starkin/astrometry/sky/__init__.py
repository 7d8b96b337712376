"""Stars on the sphere: HEALPix order, chunks, flat patches, and partitions on disk."""
