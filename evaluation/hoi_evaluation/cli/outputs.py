"""Where results go."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hoi_perception.errors import printable
from hoi_perception.files import atomic_path


def print_notes(lines: Iterable[str]) -> None:
    for line in lines:
        print("Note:", printable(line))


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
