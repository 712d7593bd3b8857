"""Opens whatever the user names as a run of frames."""

from pathlib import Path

from ..errors import HoiError
from . import images
from .images import Stills
from .video import Video

Source = Stills | Video


def open_source(path: Path) -> Source:
    if not path.exists():
        raise HoiError(f"{path}: no such file or folder")
    return Stills(path) if path.is_dir() or path.suffix.lower() in images.SUFFIXES else Video(path)
