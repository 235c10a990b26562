# Stack on pairs-filters.yaml: small pairs for the mini configs, in many random views.
size: [128, 80]
fps: 8
per_source: 30
max_zoom: 2
