# `c2r train` on one GPU: adapters for Wan 2.1 1.3B, at 832×480. docs/training.md explains the keys.
needs: {gpus: 1, gpu_memory_gb: 22}  # a card that is sold as 24 GB
memory_gb: 32  # the text encoder stays in main memory
tflops: 100  # a guess for such a card, as are the costs below

configs:
  pairs: [data_recipes/pairs.yaml]
  clips: [data_recipes/folder.yaml]
  decoder: []  # RAEv2's is used; for one of your own, which is free of its licence: [configs/decoder/dinov3.yaml]
  bridge: [configs/bridge/single-gpu.yaml]
  cache: [data_recipes/cache.yaml]
  adapter: [configs/adapter/single-gpu.yaml]

length:  # about 2 hours of footage give the bridge its config's steps, and 7 hours the adapters
  decoder: {epochs: 46, min_steps: 4000}
  bridge: {epochs: 17, min_steps: 2000}
  adapter: {epochs: 4, min_steps: 1000}
check: {bridge: 16, adapter: 16}
held_out: {share: 0.05, max_share: 0.25}
report: {num_clips: 6}
cost:
  pairs: {seconds: 0.3, megabytes: 1.5}
  clips: {seconds: 3, megabytes: 1}  # mostly captioning
  cache: {seconds: 3, megabytes: 5}
  report: {seconds: 300}

pairs: {size: [832, 480], fps: 2}
clips: {size: [832, 480], num_frames: 49, max_samples: 32000}  # as many as the longest run sees
decoder: {}
bridge: {}
cache: {}
adapter:
  model.augmentation: {colour: 0, tone: 0.25, sharpen: 0.8}  # a user's greys are not those of the looks
