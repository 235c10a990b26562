# Faceted, flat-shaded renders of each still's depth, which comes from NAME.depth.png beside it or from a model.
#   c2r prepare --config data_recipes/pairs-geometry.yaml --input my-videos
recipe: geometry-pairs
input: footage
output: data/pairs
depth_model: depth-anything/Depth-Anything-V2-Small-hf  # Apache-2.0; its larger siblings are non-commercial
max_samples: 14000
