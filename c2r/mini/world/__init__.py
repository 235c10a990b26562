"""A small procedural 3D world, in which every scene has a finished video, a caption and true blockouts."""
