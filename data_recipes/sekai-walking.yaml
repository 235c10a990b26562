# SEKAI's walking-hq set, to clips. The input holds its CSV, and the extracted clips or the long source videos.
# Get it as Lixsp11/Sekai-Project on Hugging Face describes, under its own terms, which are non-commercial.
#   c2r prepare --config data_recipes/sekai-walking.yaml --input sekai
recipe: clips
layout: sekai
input: datasets/sekai
table: sekai-real-walking-hq.csv
output: data/sekai-walking
val: 0.005
test: 0.005
