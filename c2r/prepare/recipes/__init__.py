"""The recipes that make clips and caches, and the one that merges pairs."""
