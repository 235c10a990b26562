# Every GPU holds all the weights.
trainer:
  strategy: ddp
  devices: auto
