# Latents, text embeddings and pseudo-controls, stored once for configs/adapter/mini.yaml.
recipe: cache
input: data/clips
output: data/cache
bridge: runs/mini/bridge
prior: runs/mini/prior
size: [96, 64]
num_frames: 5
text_length: 16
control: features
