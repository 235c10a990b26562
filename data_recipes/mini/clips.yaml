# Stack on folder.yaml: small clips for the mini configs, in many random views.
size: [128, 80]
num_frames: 5
per_source: 30
max_zoom: 2
crf: 10
