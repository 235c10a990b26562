"""A benchmark with a ground truth: seeded Blender shots, each as a playblast and in Cycles."""
