# Stack on configs/prior/mini.yaml, for the procedural world: a prior that colours a layout as its prompt says.
model:
  init_args:
    text_length: 24
    text_layers: 2
    num_heads: 6
    head_dim: 32
    ffn_dim: 1024
    codec: {channels: 8, whitening: 0.75, deviation: 2.0, refiner: {width: 64, depth: 3}}
    hint: {share: 0.95, noise: 0, bridge: runs/mini/bridge, look: flat, context: {width: 64, depth: 3}}
    tied_share: 0.9
    shift: 20.0
    optimization: {learning_rate: 4.0e-3, muon_rate: 0.03, num_muon_iterations: 3}

trainer:
  max_steps: 1500
  val_check_interval: 375
  limit_val_batches: 1
