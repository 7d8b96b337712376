"""What every layer uses: errors, array types, the sphere, and the false discovery rate."""
