# Finished videos of the procedural world, with their captions.
recipe: world-clips
output: data/clips
train: 1600
val: 32
seed: 1
