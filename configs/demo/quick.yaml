# Stacked on full.yaml by `c2r demo --quick`.
pairs: {count: 500, max_seconds: 5}
clips: {count: 400, max_seconds: 5}

world: {num_scenes: 9}
max_test_scenes: 3
no_colour: {num_scenes: 1, num_seeds: 4, num_frames: 17}
references: {num_scenes: 3}
keyframes: {num_scenes: 1}

decoder: {trainer.max_steps: 150}
bridge: {trainer.max_steps: 120}
prior: {trainer.max_steps: 300}
adapter: {trainer.max_steps: 300}
