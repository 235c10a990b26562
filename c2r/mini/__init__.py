"""All that exists only at laptop scale: a small world, a small prior and its aids, the demo and the experiments."""
