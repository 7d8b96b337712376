"""Moving groups: families near the Sun that share a velocity in space, and may lie all around us."""
