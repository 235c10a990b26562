# What `c2r experiment study` adds to the mini configs and data recipes. Stack your own with --config.
seeds: [0, 1, 2]
num_images: [20, 1000]  # few and many; each image has a pair in every look
num_clips: 1000  # real clips that each adapter trains on

# Overrides of the data recipes. `count` is the number of training samples, spread evenly over the videos.
pairs: {count: 3000, max_seconds: 20}
clips: {count: 3000, max_seconds: 20}
held_out: {fps: 16, num_frames: 17, per_source: 1, max_seconds: 20, drop: []}
max_test_scenes: 12
vgg: timm/vgg16.tv_in1k

# Overrides of configs/*/mini.yaml, as on the command line.
decoder: {}
prior: {}
bridge: {trainer.max_steps: 400, trainer.limit_val_batches: 0}
adapter: {trainer.max_steps: 800}
