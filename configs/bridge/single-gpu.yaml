# The bridge on one 24 GB card, with smaller pictures and batches. paper.yaml says which values are the paper's.
model:
  class_path: c2r.R2CBridge
  init_args:
    decoder:  # non-commercial; for your own, train configs/decoder/dinov3.yaml and give its folder here
      encoder: facebook/dinov3-vitl16-pretrain-lvd1689m
      source: nyu-visionx/RAEv2-models
      variant: general/dinov3l-k7
    looks: null  # all that the pairs have, such as those of data_recipes/pairs.yaml
    head_width: 2048
    homography: {strength: 2}
    loss: {features: 1.0, rgb: 1.1, lpips: 0.82, consistency: 6}  # the last is ours, with the weight that won at mini scale
    optimization: {learning_rate: 3.0e-5, weight_decay: 0.01, warmup_steps: 500, max_gradient_norm: 1.0}
    runtime: {activation_checkpointing: true}
    export_dir: runs/single-gpu/bridge

data:
  class_path: c2r.data.pairs.PairDataModule
  init_args:
    path: data/pairs
    size: [832, 480]
    looks: ${model.init_args.looks}
    global_batch_size: 12  # each pair is seen in two views
    batch_size: 4
    num_workers: 4

trainer:
  max_steps: 20000
  val_check_interval: 500
  limit_val_batches: 8
  log_every_n_steps: 20
  default_root_dir: runs/single-gpu/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: bridge}
