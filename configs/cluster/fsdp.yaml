# The GPUs of a node share one copy of the frozen weights (FSDP2). What trains is replicated (DDP).
trainer:
  strategy:
    class_path: c2r.training.strategies.FrozenFSDP
  devices: auto
