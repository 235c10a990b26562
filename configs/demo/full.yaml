# What `c2r demo` adds to the mini configs and data recipes. Every machine takes the same steps.

# `count` is the number of training samples. The other keys override the recipes that cut footage.
pairs: {count: 2000, max_seconds: 20}
clips: {count: 1600, max_seconds: 20}

# What is scored.
held_out: {fps: 16, num_frames: 9}
world: {split: test, num_scenes: 54}  # choose settings on `val`
max_test_scenes: 12  # of footage
no_colour: {num_scenes: 4, num_seeds: 6, num_frames: 81}  # prompts that leave the colour to the seed
references: {num_scenes: 36, num_windows: 10}
keyframes: {num_scenes: 9, num_frames: 17}

# Overrides of configs/*/mini.yaml and configs/world/*.yaml, as on the command line.
decoder: {}
bridge: {}
prior: {}
adapter: {}
