"""What an object is: its age, distance, mass, shape and nature."""
