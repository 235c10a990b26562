"""Whole runs: the stage runner, and `c2r train`, which goes from footage to a model."""
