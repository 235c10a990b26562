# Stage II of the first C2R (arXiv 2601.22301): no bridge, and each real clip is controlled by its own features.
# Its stage I fine-tuned all of Wan, which c2r does not do; `c2r import-c2r` writes that result as a prior/ folder.
# A value is the predecessor's unless its comment says "ours".
model:
  class_path: c2r.C2RAdapterModule
  init_args:
    prior: Wan-AI/Wan2.1-T2V-14B-Diffusers
    bridge: null
    encoder: {name: facebook/dinov3-vitb16-pretrain-lvd1689m, blocks: [11], cell: 16, final_norm: true}
    widths: {control: 3072, fusion: 2560}
    num_reinjections: 13
    text_length: 512
    shift: 5.0  # ours: the one that it samples with
    sampling:
      num_inference_steps: 50
      guidance_scale: 10.0
      apg_momentum: -0.5
      shift: 5.0
      negative_prompt: cartoon, 3D render, painting, flat colours, blurry, overexposed, subtitles, low quality  # ours
    optimization: {learning_rate: 1.0e-4, weight_decay: 0.01, warmup_steps: 200, max_gradient_norm: 1.0}  # ours
    runtime: {activation_checkpointing: true, wan_dtype: bfloat16}  # ours
    export_dir: runs/predecessor/model

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args:
    path: data/clips
    paired_path: null  # from data_recipes/paired-clips.yaml
    paired_share: 0.01  # ours: it is only said to be small
    size: [832, 480]
    num_frames: 81
    global_batch_size: 32  # ours, as is everything below
    batch_size: 1
    num_workers: 2

trainer:
  max_steps: 10000
  val_check_interval: 100
  limit_val_batches: 2
  log_every_n_steps: 5
  default_root_dir: runs/predecessor/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: adapter}
