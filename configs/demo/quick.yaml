# Stacked on full.yaml by `c2r demo --quick`.
time_limit: 170
time_shares: {decoder: 9, bridge: 30, prior: 19, cache: 16, adapter: 53, report: 12}

pairs: {count: 600, max_seconds: 5}
clips: {count: 600, max_seconds: 5}
max_test_scenes: 3

decoder: {trainer.max_steps: 160}
bridge: {trainer.max_steps: 140}
prior: {trainer.max_steps: 300}
adapter: {trainer.max_steps: 900}
