"""Looks that are drawn on this machine, from a still and its depth."""
