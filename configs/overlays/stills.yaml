# C2R#-I2V: stack on any adapter config to train a model that takes --reference and --keyframe. A reference comes from
# outside its clip, so the shards need clips longer than `num_frames`, or several clips of each scene.
model:
  init_args:
    stills: {rank: 16, num_places: 2}  # the rank is the authors'; all else is ours
