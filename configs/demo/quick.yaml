# Stacked on full.yaml by `c2r demo --quick`.
time_limit: 165
time_shares: {decoder: 8, bridge: 25, prior: 15, cache: 12, adapter: 35, report: 25}

pairs: {count: 600, max_seconds: 5}
clips: {count: 600, max_seconds: 5}
max_test_scenes: 3

decoder: {trainer.max_steps: 200}
bridge: {trainer.max_steps: 130}
prior: {trainer.max_steps: 250}
adapter: {trainer.max_steps: 600}
