# Adapters for Wan 2.2 TI2V-5B on one GPU. At 832×480 it has a quarter of A14B's tokens and a third of its weights. It
# takes a first frame by itself, as `--keyframe 0:IMAGE`, and each window of a long video starts from one.
model:
  class_path: c2r.C2RAdapterModule
  init_args:
    prior: Wan-AI/Wan2.2-TI2V-5B-Diffusers
    bridge: runs/single-gpu/bridge
    widths: {control: 4096, fusion: 1536, fold: 2}  # a token is 32 pixels wide, and a control cell 16
    text_length: 512
    shift: 5.0
    sampling:  # Wan's own for this model
      num_inference_steps: 50
      guidance_scale: 5.0
      shift: 5.0
      negative_prompt: cartoon, 3D render, painting, flat colours, blurry, overexposed, subtitles, low quality
    optimization: {learning_rate: 2.0e-4, weight_decay: 0.01, warmup_steps: 200, max_gradient_norm: 1.0}
    runtime: {activation_checkpointing: true, wan_dtype: bfloat16, offload_text_encoder: true}
    export_dir: runs/ti2v-5b/model

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args:
    path: data/clips
    size: [832, 480]
    num_frames: 81
    global_batch_size: 4
    batch_size: 1
    num_workers: 2

trainer:
  max_steps: 8000
  val_check_interval: 500
  limit_val_batches: 8
  log_every_n_steps: 10
  default_root_dir: runs/ti2v-5b/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: adapter}
