"""HOI-DETR in plain PyTorch. Modules are named so that their keys are the official checkpoint's."""

from .architecture import Architecture, Dinov2Shape, EvaShape
from .network import HoiDetr, Plan
from .query_head import Outputs, Predictions

__all__ = ["Architecture", "Dinov2Shape", "EvaShape", "HoiDetr", "Outputs", "Plan", "Predictions"]
