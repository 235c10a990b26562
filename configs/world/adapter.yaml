# Stack on configs/adapter/mini.yaml, for the procedural world.
model:
  init_args:
    widths: {control: 512, fusion: 192}
    context: {width: 96, depth: 6}
    augmentation: {colour: 0.7, tone: 0.25, sharpen: 0.8, desaturate: 0.25}
    stills:
      num_places: 1
      width: 256
      reference_share: 0.6
      keyframe_share: 0.15
      bare_prompt_share: 0.85
      bare_prompts: [shapes, objects, ""]
    text_length: 24
    tied_share: 0.9
    shift: 20.0
    # Three steps by the high-noise expert, and the last by the other.
    sampling: {num_inference_steps: 4, shift: 14.0, guidance_scale: 1.2, max_overlap_noise: 0.8}
    optimization: {learning_rate: 5.0e-3, muon_rate: 0.02, weight_decay: 0.1, num_muon_iterations: 3}

trainer:
  max_steps: 2200
  val_check_interval: 550
  limit_val_batches: 1
