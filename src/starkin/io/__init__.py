"""Files and column spellings to checked arrays, and back."""
