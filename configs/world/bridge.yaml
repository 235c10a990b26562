# Stack on configs/bridge/mini.yaml, for the procedural world. Telling a shape from its shadow takes context.
model:
  init_args:
    looks: [clay, flat, outlines]
    head_width: 256
    num_colours: 0
    train_backbone: false
    context: {width: 160, depth: 6}
    homography: {strength: 0}  # each pair is seen less than twice
    loss: {rgb: 3.0, lpips: 0, consistency: 0}
    optimization: {muon_rate: 0.02, num_muon_iterations: 3}

data:
  init_args: {batch_size: 12}

trainer:
  max_steps: 600
  val_check_interval: 200
  limit_val_batches: 1
