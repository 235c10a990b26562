"""The pair recipes that need more than a filter. Each is a `PairRecipe` with an `edit`."""
