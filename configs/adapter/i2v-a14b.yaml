# Adapters for Wan 2.2 I2V-A14B, which takes a first and a last frame by itself. Otherwise as paper.yaml, whose
# overlays and cluster configs stack on this too.
model:
  class_path: c2r.C2RAdapterModule
  init_args:
    prior: Wan-AI/Wan2.2-I2V-A14B-Diffusers
    bridge: runs/paper/bridge
    widths: {control: 10240, fusion: 2560}
    text_length: 512
    shift: 5.0  # with this model's boundary of 0.9, the high-noise expert gets 36% of the steps
    sampling:  # Wan's own for this model
      size: [832, 480]
      num_inference_steps: 40
      guidance_scale: 3.5
      shift: 5.0
      negative_prompt: cartoon, 3D render, painting, flat colours, blurry, overexposed, subtitles, low quality
    optimization: {learning_rate: 1.0e-4, weight_decay: 0.01, warmup_steps: 200, decay_share: 0.3, max_gradient_norm: 1.0}
    runtime: {activation_checkpointing: true, wan_dtype: bfloat16}
    export_dir: runs/i2v-a14b/model

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args:
    path: data/clips
    size: [1280, 720]
    num_frames: 81
    global_batch_size: 32
    batch_size: 1
    num_workers: 2

trainer:
  max_steps: 12183
  precision: bf16-mixed
  val_check_interval: 100
  limit_val_batches: 2
  log_every_n_steps: 5
  default_root_dir: runs/i2v-a14b/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: adapter}

checkpoint:
  every_seconds: 900
