# DL3DV-10K's video release (BATCH/HASH/video.mp4), to clips. It has no captions, so the captioner writes them.
# Get it from DL3DV/DL3DV-ALL-video on Hugging Face, under its own terms, which are non-commercial.
#   c2r prepare --config data_recipes/dl3dv.yaml --input DL3DV-ALL-video
recipe: clips
layout: dl3dv
input: datasets/dl3dv
output: data/dl3dv
captioner: Qwen/Qwen3-VL-4B-Instruct
val: 0.005
test: 0.005
