"""Where a run's results go: prediction files, annotated pictures and videos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..errors import HoiError
from ..files import atomic_path, writable_folder
from ..graph import Frame, Graph
from . import images, video
from .drawing import draw
from .images import Stills, write_image
from .predictions import predictions_writer
from .sources import Source
from .video import Video, video_writer

Sink = Callable[[Frame, Graph], None]


def _is_folder(out: Path) -> bool:
    return out.is_dir() or not out.suffix


def _files(out: Path, source: Source, folder: bool) -> list[Path]:
    if not folder:
        return [out]
    if isinstance(source, Video):
        return [out / (source.path.stem + suffix) for suffix in (".json", ".mp4")]
    return [out / "predictions.json", *(out / file.name for file in source.files)]


def _identities(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
    """Existing files by what they are on disk, whatever links lead to them."""
    return {(path.stat().st_dev, path.stat().st_ino): path for path in paths if path.exists()}


def check_outputs(outs: Sequence[Path], source: Source, other_inputs: Sequence[Path] = ()) -> None:
    """Refuse, before any work, an output that does not suit the source or would replace an input."""
    suffixes = {".json"}
    if isinstance(source, Video):
        suffixes |= video.WRITTEN_SUFFIXES
    elif source.length == 1:
        suffixes |= images.SUFFIXES
    inputs = _identities([*(source.files if isinstance(source, Stills) else [source.path]), *other_inputs])
    for out in outs:
        writable_folder(out)
        folder = _is_folder(out)
        if folder and out.is_file():
            raise HoiError(f"{out}: is a file, but an output without a suffix is a folder")
        if not folder and out.suffix.lower() not in suffixes:
            raise HoiError(f"{out}: for this input, --out must be a folder or {', '.join(sorted(suffixes))}")
        for identity, path in _identities(_files(out, source, folder)).items():
            if identity in inputs:
                raise HoiError(f"{path}: is an input, and would be overwritten; choose another --out")


@contextmanager
def open_outputs(outs: Sequence[Path], source: Source, settings: dict[str, Any]) -> Iterator[Sink]:
    """Yield a function that records one frame. No file appears unless the whole block succeeds."""
    sinks: list[Sink] = []
    with ExitStack() as drafts, ExitStack() as writers:
        for out in outs:
            draft, folder = drafts.enter_context(atomic_path(out)), _is_folder(out)
            if folder:
                draft.mkdir()
            files = _files(draft, source, folder)
            if files[0].suffix.lower() == ".json":
                sinks.append(writers.enter_context(predictions_writer(files.pop(0), source, settings)))
            if files:
                sinks.append(writers.enter_context(_annotated(files, source)))

        def record(frame: Frame, graph: Graph) -> None:
            for sink in sinks:
                sink(frame, graph)

        yield record


@contextmanager
def _annotated(files: list[Path], source: Source) -> Iterator[Sink]:
    if isinstance(source, Video):
        with video_writer(files[0], source.fps) as write:
            yield lambda frame, graph: write(draw(frame.rgb, graph), frame.stamp or 0)
    else:
        paths = iter(files)
        yield lambda frame, graph: write_image(next(paths), draw(frame.rgb, graph))
