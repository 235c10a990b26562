# The adapters on three nodes of eight GPUs, which cannot share the paper's batch of 32.
data:
  init_args:
    global_batch_size: 24
trainer:
  num_nodes: 3
  devices: 8
  max_steps: 16244  # still one epoch of 389,854 clips
