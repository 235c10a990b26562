"""`c2r prepare`: recipes that turn videos and images into shards, the WebDataset tar files that training reads."""
