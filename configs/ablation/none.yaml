# A row of the paper's Table 1: no augmentation, no LPIPS. Stack it on any bridge config.
model:
  init_args:
    homography: {strength: 0}
    loss: {lpips: 0, consistency: 0}
    num_colours: 0
