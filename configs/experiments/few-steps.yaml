# What `c2r experiment few-steps` adds to the demo's configs. Stack your own with --config.
held_out: {fps: 16, num_frames: 9}
world: {split: test, num_scenes: 54}
vgg: timm/vgg16.tv_in1k

# Overrides, as on the command line: of configs/experiments/distillation.yaml, and of the demo's adapter configs.
distillation: {}
adapter:  # each arm fine-tunes the demo's model, at a quarter of the rates that trained it
  trainer.max_steps: 200
  trainer.limit_val_batches: 0
  model.optimization.learning_rate: 1.25e-3
  model.optimization.muon_rate: 0.005
