# Two nodes of eight GPUs; stack it after ddp.yaml or fsdp.yaml. The adapters keep the paper's batch of 32, in two passes.
trainer:
  num_nodes: 2
  devices: 8
