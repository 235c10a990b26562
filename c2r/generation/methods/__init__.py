"""Ways to generate one window of frames."""
