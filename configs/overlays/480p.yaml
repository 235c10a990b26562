# Stack on a paper config: train at the size used at inference. The adapters then need about a quarter of the FLOPs.
data:
  init_args:
    size: [832, 480]
