"""Video metrics, as `torchmetrics.Metric` classes."""

from c2r.metrics.alignment import DinoDisplacement, FlowAgreement
from c2r.metrics.camera import CameraRotationError, CameraTranslationError
from c2r.metrics.flicker import BoundaryDice, MotionError, PerceptualFlicker, SmoothedFlicker
from c2r.metrics.quality import BackgroundConsistency, Realism, SubjectConsistency

__all__ = [
    "BackgroundConsistency",
    "BoundaryDice",
    "CameraRotationError",
    "CameraTranslationError",
    "DinoDisplacement",
    "FlowAgreement",
    "MotionError",
    "PerceptualFlicker",
    "Realism",
    "SmoothedFlicker",
    "SubjectConsistency",
]
