"""Chemical space to groups to scores."""
