"""Read and write videos, images, sound and caption tables. No other package imports PyAV."""
