"""Where results go."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hoi_perception.errors import HoiError
from hoi_perception.files import atomic_path, refuse_overwrite, writable_folder


def check_outputs(
    outs: Sequence[Path], inputs: Iterable[Path | None], suffixes: Sequence[str] = (".json", ".html")
) -> None:
    """Before any long work. A folder among the inputs stands for the files in it."""
    given = [path for path in inputs if path]
    for out in outs:
        if out.suffix.lower() not in suffixes or out.is_dir():
            raise HoiError(f"{out}: --out must be a {' or '.join(suffixes)} file")
        writable_folder(out)
    refuse_overwrite(
        outs, [*given, *(file for path in given if path.is_dir() for file in path.glob("*.[jJ][sS][oO][nN]"))]
    )


def write_outputs(outs: Sequence[Path], record: dict[str, Any], page: Callable[[], str] = str) -> None:
    with ExitStack() as drafts:
        for out in outs:
            text = (
                json.dumps(record, indent=1, allow_nan=False) + "\n"
                if out.suffix.lower() == ".json"
                else page()
            )
            drafts.enter_context(atomic_path(out)).write_text(text, "utf-8", "replace")
    if outs:
        print("Wrote", ", ".join(map(str, outs)))
