# Stack on configs/adapter/paper.yaml: load and train only this expert. `c2r combine` joins the two exports.
model:
  init_args:
    expert: high_noise
    export_dir: runs/paper/high-noise
trainer:
  max_steps: 7695  # the 63% of 12,183 that it would get in company
  logger:
    init_args: {name: high-noise}
