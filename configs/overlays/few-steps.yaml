# Stack on an adapter config whose prior has a published few-step distillation: paper.yaml (with high-noise.yaml or
# low-noise.yaml, and ddp.yaml) or ti2v-5b.yaml. The adapters train with its LoRAs applied, at its noise levels only.
# The export holds both, so `c2r generate` takes those few steps by itself.
model:
  init_args:
    distilled: true
