# The paper's four looks, made on your own GPU by any diffusers image-editing pipeline. No still leaves the machine.
#   c2r prepare --config data_recipes/pairs-diffusers.yaml --input my-videos
recipe: diffusers-pairs
input: footage
output: data/pairs
model: black-forest-labs/FLUX.2-klein-4B  # Apache-2.0; it takes style references
options: {num_inference_steps: 4, guidance_scale: 1.0}
max_samples: 14000
