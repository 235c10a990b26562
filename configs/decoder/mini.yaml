# A small pixel decoder for the first block of DINOv2-small, which keeps nearly all of an image at a twelfth of the cost.
model:
  class_path: c2r.training.decoder.DecoderRecipe
  init_args:
    encoder: {name: facebook/dinov2-small, blocks: [0], cell: 8}
    width: 128
    depth: 2
    feature_noise: 0.2
    optimization: {learning_rate: 2.0e-3, muon_rate: 0.01, decay_share: 0.7}
    export_dir: runs/mini/decoder

data:
  class_path: c2r.data.pairs.PairDataModule
  init_args: {path: data/pairs, size: [96, 64], batch_size: 16}

trainer:
  max_steps: 600
  val_check_interval: 100
  limit_val_batches: 4
  log_every_n_steps: 10
  default_root_dir: runs/mini/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: decoder}

checkpoint:
  every_seconds: 20
