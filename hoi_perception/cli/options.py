"""Options that several commands take."""

from typing import Annotated

from typer import Option

from ..settings import HELP

CoastTime = Annotated[float, Option(help=HELP["coast_time"])]
MemoryTime = Annotated[float, Option(help=HELP["memory_time"])]
DebounceTime = Annotated[float, Option(help=HELP["debounce_time"])]
