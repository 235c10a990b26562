# The adapters at mini scale. From data/clips the pseudo-controls are made on the fly; from a cache made by
# data_recipes/mini/cache.yaml, a step is several times quicker.
model:
  class_path: c2r.C2RAdapterModule
  init_args:
    prior: runs/mini/prior
    bridge: runs/mini/bridge
    widths: {control: 1024, fusion: 384}
    text_length: 16
    shift: 12.0  # Wan 2.2's own, which gives the high-noise expert 63% of the steps
    # With so small a prior, later steps add blotches and no detail.
    sampling: {num_inference_steps: 1, guidance_scale: 1.0}
    optimization: {learning_rate: 1.0e-2, muon_rate: 0.03, decay_share: 0.7}
    export_dir: runs/mini/model
    bundle_prior: true

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args: {path: data/clips, size: [96, 64], num_frames: 5, batch_size: 8}

trainer:
  max_steps: 4400
  val_check_interval: 500
  limit_val_batches: 4
  log_every_n_steps: 10
  default_root_dir: runs/mini/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: adapter}

checkpoint:
  every_seconds: 20
