"""From seeds to objects: the moves on a scene, and the evidence that judges them."""
