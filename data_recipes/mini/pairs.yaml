# Stack on pairs.yaml or pairs-filters.yaml: small pairs for the mini configs, in many random views.
size: [96, 64]
fps: 8
per_source: 50
max_zoom: 2
recolour: 0.25
drop: [black]
max_samples: null
depth_model: guess  # no download, and far quicker on a CPU
