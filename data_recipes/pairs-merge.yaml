# Several sets of pairs to one, for a bridge that has the looks of all.
#   c2r prepare --config data_recipes/pairs-merge.yaml "inputs=[data/anime, data/faceted]"
recipe: merge-pairs
inputs: []
output: data/pairs
