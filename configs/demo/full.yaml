# What `c2r demo` adds to the mini configs and data recipes.

# Each training stage may take its share of the time that is left, and then ends its schedule early. The shares
# are about the seconds that two cores with bf16 instructions need, so there the step counts decide.
time_limit: 840
time_shares: {decoder: 38, bridge: 145, prior: 75, cache: 75, adapter: 255, report: 60}

# Overrides of the data recipes. `count` is the number of training samples, spread evenly over the videos.
pairs: {count: 3000, max_seconds: 20}
clips: {count: 3000, max_seconds: 20}
held_out: {fps: 16, num_frames: 33, per_source: 1, max_seconds: 20, drop: []}  # every test scene is scored
max_test_scenes: 12

# Overrides of configs/*/mini.yaml, as on the command line.
decoder: {}
bridge: {}
prior: {}
adapter: {}
