# `c2r train` on a CPU: every network is small, and all but DINO and T5 are trained from scratch. It proves the run and
# the footage in minutes, but the model is little more than a filter. docs/training.md explains the keys.
needs: {gpus: 0}
memory_gb: 4
tflops: 0.06  # what the demo's adapters sustain on two cores without bf16

configs:
  pairs: [data_recipes/pairs.yaml, data_recipes/mini/pairs.yaml]
  clips: [data_recipes/folder.yaml, data_recipes/mini/clips.yaml]
  decoder: [configs/decoder/mini.yaml]
  bridge: [configs/bridge/mini.yaml]
  prior: [configs/prior/mini.yaml, configs/footage/prior.yaml]
  cache: [data_recipes/mini/cache.yaml]
  adapter: [configs/adapter/mini.yaml]

length:  # 2,000 stills and 1,600 clips get the configs' own steps
  decoder: {epochs: 5, min_steps: 200}
  bridge: {epochs: 2.5, min_steps: 200}
  prior: {epochs: 6, min_steps: 400}
  adapter: {epochs: 22, min_steps: 1000}
check: {bridge: 0, adapter: 0}  # the decoder is the run's own, so it cannot be another encoder's
held_out: {share: 0.05, max_share: 0.25}
report: {num_clips: 12}
cost:
  pairs: {seconds: 0.05, megabytes: 0.06}
  clips: {seconds: 0.02, megabytes: 0.02}
  cache: {seconds: 0.13, megabytes: 0.4}
  report: {seconds: 1}

pairs: {per_source: 100, max_samples: 2000, max_seconds: 60}
clips: {per_source: 100, max_samples: 1600, max_seconds: 60}
decoder: {}
bridge: {model.num_colours: 0}  # clay is smoothly shaded
prior: {}
cache: {}
adapter:
  model.augmentation: {colour: 0, tone: 0.25, sharpen: 0.8}  # a user's greys are not those of the looks
