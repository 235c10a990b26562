# Stills of the procedural world: a finished frame and its blockouts.
recipe: world-pairs
output: data/pairs
train: 2000
val: 32
seed: 2  # other scenes than the clips have, and than those that are scored
