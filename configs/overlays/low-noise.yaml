# Stack on configs/adapter/paper.yaml: load and train only this expert. `c2r combine` joins the two exports.
model:
  init_args:
    expert: low_noise
    export_dir: runs/paper/low-noise
trainer:
  max_steps: 4488  # the 37% of 12,183 that it would get in company
  logger:
    init_args: {name: low-noise}
