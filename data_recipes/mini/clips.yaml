# Stack on folder.yaml: small clips for the mini configs, in many random views.
size: [96, 64]
num_frames: 5
per_source: 50
max_zoom: 2
recolour: 0.25
crf: 10
drop: [cuts, black]  # in five frames little moves, and views of one place are meant to be alike
captioner: null
