"""Streams: seed short pieces, follow each across the sky, then fit and merge the tracks."""
