# Your own decoder for DINOv3-L, in place of RAEv2's, which is non-commercial. It fits one 24 GB card. It learns to
# draw only the coarse looks of your pairs, which is all that a bridge asks of it.
# Then train the bridge with: --model.decoder runs/dinov3/decoder
model:
  class_path: c2r.training.decoder.DecoderRecipe
  init_args:
    encoder:
      name: facebook/dinov3-vitl16-pretrain-lvd1689m
      blocks: [11, 13, 15, 17, 19, 21, 23]
      cell: 16
    width: 768
    depth: 8
    feature_noise: 0.4
    optimization: {learning_rate: 3.0e-4, weight_decay: 0.01, warmup_steps: 500, max_gradient_norm: 1.0}
    export_dir: runs/dinov3/decoder

data:
  class_path: c2r.data.pairs.PairDataModule
  init_args: {path: data/pairs, size: [832, 480], global_batch_size: 16, batch_size: 8, num_workers: 4}

trainer:
  max_steps: 40000
  val_check_interval: 1000
  limit_val_batches: 8
  log_every_n_steps: 50
  default_root_dir: runs/dinov3/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: decoder}
