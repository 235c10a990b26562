from c2r.prepare.looks.recipe import GeometryPairRecipe  # noqa
