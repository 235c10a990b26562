# Real videos and their coarse twins, to clips for `data.paired_path`. The method needs none; its predecessor used a few.
#   c2r prepare --config data_recipes/paired-clips.yaml --input pairs/real coarse=pairs/coarse
recipe: paired-clips
input: paired/real
coarse: paired/coarse
output: data/paired-clips
size: [1280, 720]
fps: 16
num_frames: 81
val: 0
test: 0
