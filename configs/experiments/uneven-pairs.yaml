# A condition for `c2r experiment flicker --config`: twins that differ from picture to picture, as an editor's do.
recipes: [none-lpips, 2x-lpips]
pairs: {recipe: uneven-pairs, unevenness: 0.5}
