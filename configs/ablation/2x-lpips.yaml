# A row of the paper's Table 1: the one that it chose. Stack it on any bridge config.
model:
  init_args:
    homography: {strength: 2}
    loss: {lpips: 0.82, consistency: 0}
    num_colours: 0
