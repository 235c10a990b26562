"""What the data recipes name: sources to shards."""
