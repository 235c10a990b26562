# Stack on configs/bridge/mini.yaml, for the procedural world. Telling a shape from its shadow takes context.
model:
  init_args:
    looks: [clay, flat, outlines]
    head_width: 256
    num_colours: 0
    context: {width: 128, depth: 5}
    loss: {lpips: 0, consistency: 0}
    optimization: {muon_rate: 0.015}

data:
  init_args: {batch_size: 16}

trainer:
  max_steps: 480
  val_check_interval: 160
  limit_val_batches: 2
