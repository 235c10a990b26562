# A small two-expert Wan, trained from scratch, that stands in for Wan 2.2.
model:
  class_path: c2r.mini.prior.PriorRecipe
  init_args:
    text_encoder: google-t5/t5-small
    text_length: 16
    num_layers: 1
    num_heads: 3
    head_dim: 64
    ffn_dim: 384
    codec: {channels: 16, whitening: 0.5, deviation: 1.0, noise: 0.3}
    hint: {share: 0.85, noise: 0.5}
    boundary_ratio: 0.875
    shift: 6.0
    sampling: {num_inference_steps: 8, guidance_scale: 1.0}
    optimization: {learning_rate: 2.0e-3, muon_rate: 0.02, decay_share: 0.7}
    export_dir: runs/mini/prior

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args: {path: data/clips, size: [96, 64], num_frames: 5, batch_size: 8}

trainer:
  max_steps: 1200
  val_check_interval: 200
  limit_val_batches: 4
  log_every_n_steps: 10
  default_root_dir: runs/mini/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: prior}

checkpoint:
  every_seconds: 20
