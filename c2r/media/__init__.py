"""Frames in and out. The only importer of PyAV."""
