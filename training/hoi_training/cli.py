"""`hoi train`."""

import logging
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hoi_perception.settings import AUTO, HELP


def train(
    recipe_path: Annotated[Path, Argument(metavar="RECIPE", help="A YAML file; see training/recipes.")],
    data: Annotated[Path, Option(help="The folder in which the recipe's sources lie.")] = Path("data"),
    out: Annotated[
        Path | None,
        Option(help="The run's folder. A run found there is resumed.", show_default="runs/RECIPE"),
    ] = None,
    device: Annotated[str, Option(help=HELP["device"])] = AUTO,
    workers: Annotated[
        int, Option(min=0, help="Processes that prepare batches. Use several with a GPU.")
    ] = 0,
) -> None:
    """Train a model, set its link thresholds, and score it on held-out groups."""
    from . import run
    from .recipe import read_recipe

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", "Checkpoint directory .* is not empty")  # It holds our own log.
    out = out or Path("runs", recipe_path.stem)
    run.train(read_recipe(recipe_path), data, out, device, workers)
    print(f"Wrote {out / run.WEIGHTS} and {out / run.SCORES}")
