"""From registered depth to points, boxes and velocities."""

from .camera import Camera
from .depth import Depth
from .placer import Placer
from .segments import UNCERTAIN, Segments
from .transforms import Pose, TransformTree

__all__ = ["UNCERTAIN", "Camera", "Depth", "Placer", "Pose", "Segments", "TransformTree"]
