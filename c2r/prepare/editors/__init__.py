"""Ways to make a still's coarse twin, each a `PairRecipe` with an `edit`, and the check that a twin is aligned."""
