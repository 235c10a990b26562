# What `c2r experiment flicker` adds to the mini configs and data recipes. Stack your own with --config.
recipes: [none, none-lpips, 0.5x-lpips, 1x, 1x-lpips, 2x-lpips, ours]  # overlays in configs/ablation/
paper_batch_size: 16  # as much work as ours, which sees each of its 8 pairs twice

# What is scored. A mini bridge is scored at the size that it trains at.
size: [96, 64]
held_out: {fps: 16, num_frames: 33}
world: {split: test, num_scenes: 48}
max_test_scenes: 12  # of footage
vgg: timm/vgg16.tv_in1k

# `count` is the number of training images. The other keys override the recipe that cuts footage.
pairs: {count: 2000, max_seconds: 20}

# Overrides of configs/*/mini.yaml and configs/world/*.yaml, as on the command line.
decoder: {}
bridge: {trainer.limit_val_batches: 0}
