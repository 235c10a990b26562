# Any tree of videos, to captioned clips. Captions come from metadata.csv, from NAME.txt beside each video, or else
# from the captioner, which is downloaded only if some video needs it.
#   c2r prepare --config data_recipes/folder.yaml --input my-videos
recipe: clips
input: footage
output: data/clips
size: [1280, 720]
fps: 16
num_frames: 81
captioner: Qwen/Qwen3-VL-4B-Instruct
val: 0.05
test: 0.05
