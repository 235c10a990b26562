"""Running any recipe: its config, its jobs, and the shards that they become."""
