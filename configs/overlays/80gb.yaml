# Stack on configs/adapter/paper.yaml to train at 720p on 80 GB GPUs, with fsdp.yaml or with one expert.
# Each rank then needs about 60 GB of main memory.
model:
  init_args:
    runtime: {offload_activations: true}
