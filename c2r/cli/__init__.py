"""Arguments to function calls, and nothing else."""
