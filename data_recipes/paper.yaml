# The clips of configs/adapter/paper.yaml, shuffled across three sets. The paper names DL3DV and two SEKAI sets. That
# they are these two is our inference: the three have 590 hours, near its 389,854 clips of 5 seconds, where the full
# walking set would be nine times that.
#   c2r prepare --config data_recipes/paper.yaml --input datasets
recipe: clips
input: datasets
sets:
  dl3dv: {input: dl3dv, layout: dl3dv}
  sekai-walking: {input: sekai, layout: sekai, table: sekai-real-walking-hq.csv}
  sekai-drone: {input: sekai, layout: sekai, table: sekai-real-drone.csv}
output: data/clips
max_samples: 389854
captioner: Qwen/Qwen3-VL-4B-Instruct
val: 0.002
test: 0.002
