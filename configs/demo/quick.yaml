# Stacked on full.yaml by `c2r demo --quick`.
time_limit: 165
time_shares: {decoder: 10, bridge: 27, prior: 18, cache: 17, adapter: 38, report: 18}

pairs: {count: 600, max_seconds: 5}
clips: {count: 600, max_seconds: 5}
max_test_scenes: 3

decoder: {trainer.max_steps: 160}
bridge: {trainer.max_steps: 110}
prior: {trainer.max_steps: 250}
adapter: {trainer.max_steps: 600}
