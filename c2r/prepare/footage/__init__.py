"""The recipes' input: find videos and images, split them by scene, select stretches, and decode and caption those."""
