"""Writing checkpoints, and deciding which one a run resumes from."""
