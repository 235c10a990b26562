# Stack on data_recipes/mini/cache.yaml, to match configs/world/adapter.yaml.
text_length: 24
augmentation: {colour: 0.7, tone: 0.25, sharpen: 0.8, desaturate: 0.25}
stills: true
