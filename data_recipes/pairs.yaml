# Images and video frames, to pairs in the default looks, which resemble viewport renders. `c2r train` uses this.
#   c2r prepare --config data_recipes/pairs.yaml --input my-videos
# clay, clay-outlined, wireframe and object-colours hide the real colours; faceted-coarse and outlined-coarse keep them.
recipe: look-pairs
input: footage
output: data/pairs
size: [1280, 720]
depth_model: depth-anything/Depth-Anything-V2-Small-hf  # Apache-2.0; its larger siblings are non-commercial
fps: 0.5
val: 0.05
test: 0.05
