# SEKAI's drone set, to clips. The input holds its CSV, and the extracted clips or the long source videos.
# Get it as Lixsp11/Sekai-Project on Hugging Face describes, under its own terms, which are non-commercial.
#   c2r prepare --config data_recipes/sekai-drone.yaml --input sekai
recipe: clips
layout: sekai
input: datasets/sekai
table: sekai-real-drone.csv
output: data/sekai-drone
val: 0.03
test: 0.03
