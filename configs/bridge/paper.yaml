# DINO-R2C at the paper's scale. A value is as the paper reports it unless its comment says "ours".
# The paper ran it on 3×8 B200: stack configs/cluster/ddp.yaml and configs/cluster/3x8.yaml.
model:
  class_path: c2r.R2CBridge
  init_args:
    decoder:
      encoder: facebook/dinov3-vitl16-pretrain-lvd1689m
      source: nyu-visionx/RAEv2-models  # ours: the paper says "a frozen RAE decoder". This one is non-commercial.
      variant: general/dinov3l-k7  # ours, and with it the DINO blocks that make a feature
      overlap: 1  # ours: it was trained at 256×256, so it decodes windows of that size
    # All that the pairs have, such as those of data_recipes/pairs.yaml. The paper's four (coarse and coarser geometry,
    # coarse and coarser anime) have 14,000 pairs each; data_recipes/pairs-openai.yaml makes them.
    looks: null
    head_width: 2048  # ours: with four looks it gives the reported 319.92M trainable parameters
    homography:
      strength: 2  # multiplies each of the five bounds
      crop: 0.25  # ours: the reported retained area of 0.5 to 1, read as the bound at strength 2
      translation: 0.03  # ours
      rotation: 3.55  # reported in degrees at strength 1; drawing it uniformly is ours
      shear: 2.0  # ours
      perspective: 0.02  # ours
    loss: {features: 1.0, rgb: 1.1, lpips: 0.82}  # LPIPS on VGG is ours
    optimization:  # all ours: AdamW, at a rate for fine-tuning a ViT-L
      learning_rate: 5.0e-5
      weight_decay: 0.01
      warmup_steps: 500
      decay_share: 0.5
      max_gradient_norm: 1.0
    runtime: {activation_checkpointing: true}  # ours
    export_dir: runs/paper/bridge

data:
  class_path: c2r.data.pairs.PairDataModule
  init_args:
    path: data/pairs
    size: [1280, 720]
    looks: ${model.init_args.looks}
    global_batch_size: 192
    batch_size: 8  # ours: on each device, in one pass
    num_workers: 6  # ours

trainer:
  max_steps: 20000
  precision: bf16-mixed  # ours, as is everything below
  val_check_interval: 500
  limit_val_batches: 8
  log_every_n_steps: 20
  default_root_dir: runs/paper/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: bridge}

checkpoint:
  every_seconds: 900
