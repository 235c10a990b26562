# Three nodes of eight GPUs, as the paper's bridge had; stack it after ddp.yaml or fsdp.yaml.
trainer:
  num_nodes: 3
  devices: 8
