# Pairs that you already have: real/NAME.jpg, and LOOK/NAME.png for each look. Videos pair up too.
#   c2r prepare --config data_recipes/pairs-folder.yaml --input my-pairs
recipe: folder-pairs
input: pairs
output: data/pairs
max_samples: null
