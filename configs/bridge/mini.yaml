# The bridge at mini scale. Its encoder is the one that the decoder was trained for.
model:
  class_path: c2r.R2CBridge
  init_args:
    decoder: runs/mini/decoder
    looks: [flat-coarse, flat-coarser, outlined-coarse, outlined-coarser]
    head_width: 768
    num_colours: 128
    homography: {strength: 0.5}
    # LPIPS is taken on one image in 16. At the paper's 0.82, that image would outweigh the rest of the batch.
    loss: {features: 1.0, rgb: 1.1, lpips: 0.05, num_lpips_images: 1, consistency: 6}
    optimization: {learning_rate: 2.0e-3, muon_rate: 0.01, decay_share: 0.7}
    export_dir: runs/mini/bridge

data:
  class_path: c2r.data.pairs.PairDataModule
  init_args:
    path: data/pairs
    size: [96, 64]
    batch_size: 8  # each pair is seen in two views
    looks: ${model.init_args.looks}

trainer:
  max_steps: 600
  val_check_interval: 100
  limit_val_batches: 4
  log_every_n_steps: 10
  default_root_dir: runs/mini/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: bridge}

checkpoint:
  every_seconds: 20
