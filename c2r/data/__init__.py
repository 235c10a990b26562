"""The shard format and the data modules that stream it."""
