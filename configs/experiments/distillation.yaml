# LoRAs that distil the demo's prior to two unguided steps, one by each expert. `c2r experiment few-steps` runs this.
model:
  class_path: c2r.mini.distillation.Distillation
  init_args:
    prior: runs/demo/prior
    text_length: 24
    sampling: {num_inference_steps: 2, guidance_scale: 1.0, sigmas: [1.0, 0.5], shift: 5.0}
    rank: 16
    num_teacher_steps: 4
    teacher_guidance: 1.2  # that of the demo's model
    optimization: {learning_rate: 2.0e-3, muon_rate: 0.01, num_muon_iterations: 3}
    export_dir: runs/demo/loras

data:
  class_path: c2r.data.clips.ClipDataModule
  init_args: {path: runs/demo/data/cache, size: [96, 64], num_frames: 5, batch_size: 8}

trainer:
  max_steps: 160
  limit_val_batches: 0
  log_every_n_steps: 10
  default_root_dir: runs/demo/logs

checkpoint:
  every_seconds: 20
