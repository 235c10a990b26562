# `c2r train` on one machine of eight GPUs: the paper's networks, sizes and batches, on Wan 2.2 A14B. For several
# machines, see docs/clusters.md. docs/training.md explains the keys.
needs: {gpus: 8, gpu_memory_gb: 80}
memory_gb: 512  # each rank keeps its activations there
tflops: 400  # a guess for an H100, as are the costs below

configs:
  pairs: [data_recipes/pairs.yaml]
  clips: [data_recipes/folder.yaml]
  decoder: []
  bridge: [configs/bridge/paper.yaml, configs/cluster/ddp.yaml]
  cache: []  # making the controls is 3% of a step
  adapter: [configs/adapter/paper.yaml, configs/cluster/fsdp.yaml, configs/overlays/80gb.yaml]

length:  # the paper's 14,000 stills and 389,854 clips get its steps
  decoder: {epochs: 46, min_steps: 4000}
  bridge: {epochs: 275, min_steps: 2000}
  adapter: {epochs: 1, min_steps: 1000}
check: {bridge: 16, adapter: 16}
held_out: {share: 0.01, max_share: 0.25}
report: {num_clips: 6}
cost:
  pairs: {seconds: 0.3, megabytes: 3.5}
  clips: {seconds: 2, megabytes: 3}  # mostly captioning, on one GPU
  report: {seconds: 600}

pairs: {size: [1280, 720], fps: 2}
clips: {max_samples: 389854}
decoder: {}
bridge: {trainer.devices: 8}
cache: {}
adapter:
  trainer.devices: 8
  model.augmentation: {colour: 0, tone: 0.25, sharpen: 0.8}  # a user's greys are not those of the looks
