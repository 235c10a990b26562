# What `c2r experiment study` adds to the mini configs and data recipes. Stack your own with --config.
# The arm with decoded controls and many images is trained as the demo's model is, but without stills.
seeds: [0]
num_images: [20, 2000]  # few and many; each image has a pair in every look

# `count` is the number of training samples. The other keys override the recipes that cut footage.
pairs: {count: 2000, max_seconds: 20}
clips: {count: 1600, max_seconds: 20}

# What is scored.
held_out: {fps: 16, num_frames: 9}
world: {split: test, num_scenes: 54}
max_test_scenes: 12  # of footage
vgg: timm/vgg16.tv_in1k

# Overrides of configs/*/mini.yaml and configs/world/*.yaml, as on the command line.
decoder: {}
prior: {}
bridge: {trainer.limit_val_batches: 0}
adapter: {model.stills: null}
