# C2R#'s adapters at the paper's scale. A value is as the paper reports it unless its comment says "ours".
# Stack configs/cluster/fsdp.yaml, and either 2x8.yaml or 3x8-adapter.yaml.
model:
  class_path: c2r.C2RAdapterModule
  init_args:
    prior: Wan-AI/Wan2.2-T2V-A14B-Diffusers
    bridge: runs/paper/bridge  # makes the controls on the fly; none is ever dropped
    # Ours: the predecessor's layers, widened to 178,340,864 parameters. The paper reports 180,540,416.
    widths: {control: 10240, fusion: 2560}
    text_length: 512  # ours: Wan's own
    shift: 12.0  # ours: Wan 2.2's own, which gives the high-noise expert 63% of the steps
    sampling:
      size: [832, 480]
      num_inference_steps: 50  # with two passes each; `c2r generate` defaults to the paper's seed, 4321
      guidance_scale: 4.0  # ours: this and the next two are Wan 2.2's own
      guidance_scale_2: 3.0
      shift: 12.0
      negative_prompt: cartoon, 3D render, painting, flat colours, blurry, overexposed, subtitles, low quality  # ours
    optimization:  # all ours: AdamW
      learning_rate: 1.0e-4
      weight_decay: 0.01
      warmup_steps: 200
      decay_share: 0.3
      max_gradient_norm: 1.0
    runtime: {activation_checkpointing: true, wan_dtype: bfloat16}  # ours
    export_dir: runs/paper/model

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args:
    path: data/clips  # the paper has 389,854 clips at 16 fps, from DL3DV and SEKAI
    size: [1280, 720]
    num_frames: 81
    global_batch_size: 32
    batch_size: 1  # ours: on each device, in one pass
    num_workers: 2  # ours

trainer:
  max_steps: 12183  # one epoch of the paper's clips. For one of yours: --trainer.max_steps -1 --trainer.max_epochs 1
  precision: bf16-mixed  # ours, as is everything below
  val_check_interval: 100
  limit_val_batches: 2
  log_every_n_steps: 5
  default_root_dir: runs/paper/logs
  logger:
    class_path: c2r.training.logger.RunLogger
    init_args: {save_dir: "${trainer.default_root_dir}", name: adapter}

checkpoint:
  every_seconds: 900
