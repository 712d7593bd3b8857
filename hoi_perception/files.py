"""Writing files so that a reader sees all of one or none of it."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import HoiError


def writable_folder(path: Path) -> Path:
    """The existing folder that `path` is, or in which it or its missing folders would be made."""
    path = path.resolve()
    nearest = path if path.is_dir() else next(parent for parent in path.parents if parent.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise HoiError(f"{nearest}: is not a folder that can be written to")
    return nearest


def refuse_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Files are compared by what they are on disk, whatever links lead to them."""
    taken = {(path.stat().st_dev, path.stat().st_ino) for path in inputs if path.exists()}
    for path in outputs:
        if path.exists() and (path.stat().st_dev, path.stat().st_ino) in taken:
            raise HoiError(f"{path}: is an input, and would be overwritten; choose another --out")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it into place if the block succeeds."""
    path = path.resolve()
    # Missing folders are made last, so that a failure leaves none behind.
    with tempfile.TemporaryDirectory(prefix=".hoi-", dir=writable_folder(path)) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        if draft.is_dir():
            moves = [(f, path / f.relative_to(draft)) for f in draft.rglob("*") if f.is_file()]
        else:
            moves = [(draft, path)]
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(source, target)
