# The recipe of configs/bridge/mini.yaml, less its palette, which the paper's rows do not have either.
model:
  init_args:
    num_colours: 0
