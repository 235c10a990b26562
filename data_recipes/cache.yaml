# Latents, text embeddings and pseudo-coarse clips, stored once for configs/adapter/single-gpu.yaml.
# For another config, give its bridge, prior, size and num_frames. Then train with --data.path data/cache.
recipe: cache
input: data/clips
output: data/cache
bridge: runs/single-gpu/bridge
prior: Wan-AI/Wan2.1-T2V-1.3B-Diffusers
size: [832, 480]
num_frames: 49
