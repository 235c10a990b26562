# A small pixel decoder for the early blocks of DINOv2-small, which keep nearly all of an image.
model:
  class_path: c2r.training.decoder.DecoderRecipe
  init_args:
    encoder: {name: facebook/dinov2-small, blocks: [0, 1, 2, 3], cell: 8}
    width: 128
    depth: 2
    feature_noise: 0.2
    optimization: {learning_rate: 2.0e-3, muon_rate: 0.01, decay_share: 0.7}
    export_dir: runs/mini/decoder

data:
  class_path: c2r.data.pairs.PairDataModule
  init_args: {path: data/pairs, size: [96, 64], batch_size: 8}

trainer:
  max_steps: 500
  val_check_interval: 250
  limit_val_batches: 4
  log_every_n_steps: 10
  default_root_dir: runs/mini/logs
  logger:
    class_path: lightning.pytorch.loggers.CSVLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: decoder}

checkpoint:
  every_seconds: 20
