# Images and video frames, to pairs in the four filter looks, which keep the colours. No model is needed.
#   c2r prepare --config data_recipes/pairs-filters.yaml --input my-videos
recipe: filter-pairs
input: footage
output: data/pairs
size: [1280, 720]
fps: 0.5
val: 0.05
test: 0.05
