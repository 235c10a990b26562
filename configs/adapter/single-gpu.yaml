# Adapters for Wan 2.1 1.3B on one 24 GB card. Twenty hours of footage make about 14,000 clips, so this is a little
# over two epochs, each showing a random 49 frames of a clip's 81.
model:
  class_path: c2r.C2RAdapterModule
  init_args:
    prior: Wan-AI/Wan2.1-T2V-1.3B-Diffusers
    bridge: runs/single-gpu/bridge
    widths: {control: 4096, fusion: 1536}
    text_length: 512
    shift: 8.0
    sampling:  # the guidance and shift that Wan advises for this model
      num_inference_steps: 50
      guidance_scale: 6.0
      shift: 8.0
      negative_prompt: cartoon, 3D render, painting, flat colours, blurry, overexposed, subtitles, low quality
    optimization: {learning_rate: 2.0e-4, weight_decay: 0.01, warmup_steps: 200, max_gradient_norm: 1.0}
    runtime: {activation_checkpointing: true, wan_dtype: bfloat16, offload_text_encoder: true}
    export_dir: runs/single-gpu/model

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args:
    path: data/clips
    size: [832, 480]
    num_frames: 49
    global_batch_size: 4
    batch_size: 1
    num_workers: 2

trainer:
  max_steps: 8000
  val_check_interval: 500
  limit_val_batches: 8
  log_every_n_steps: 10
  default_root_dir: runs/single-gpu/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: adapter}
