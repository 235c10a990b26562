# Stack on configs/decoder/mini.yaml, for the procedural world. Its blockouts are simpler than filtered footage.
model:
  init_args:
    width: 96

trainer:
  max_steps: 250
  val_check_interval: 125
