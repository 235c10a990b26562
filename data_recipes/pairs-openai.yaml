# The paper's four looks, made by GPT-Image. This sends your stills to OpenAI, and every edit is paid for.
# The first run makes a pilot of 20 edits and says how many calls the rest would take.
#   pip install 'c2r[openai]'
#   OPENAI_API_KEY=… c2r prepare --config data_recipes/pairs-openai.yaml --input my-videos max_calls=20
recipe: openai-pairs
input: footage
output: data/pairs
model: gpt-image-2.6-flare
quality: medium
max_samples: 14000
workers: 4  # calls in flight; raise it as far as your rate limit allows
