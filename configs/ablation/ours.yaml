# The recipe of configs/bridge/mini.yaml, but with the paper's rows' LPIPS weight and, like them, no palette.
model:
  init_args:
    homography: {strength: 0.5}
    loss: {lpips: 0.82, consistency: 6}
    num_colours: 0

data:
  init_args: {batch_size: 8}  # each pair is seen in two views
