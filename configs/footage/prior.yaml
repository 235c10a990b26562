# Stack on configs/prior/mini.yaml, for real footage: the decoder adds the fine texture that so small a prior cannot.
model:
  init_args:
    codec: {refiner: {width: 64, depth: 3}, lpips: 0.5}
