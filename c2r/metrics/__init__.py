"""Measures of videos, as `torchmetrics.Metric` classes."""

from c2r.metrics.flicker import BoundaryDice, MotionError, PerceptualFlicker, SmoothedFlicker

__all__ = ["BoundaryDice", "MotionError", "PerceptualFlicker", "SmoothedFlicker"]
