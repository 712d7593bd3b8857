"""The `hoi` command. Each subcommand imports what it needs when it runs, so that `--help` is instant."""

import logging
import os
import signal
import sys
from importlib.metadata import distributions

import typer

from ..errors import HoiError, first_line
from .bench import bench
from .demo import demo
from .detect import detect
from .doctor import doctor
from .download import download
from .smooth import smooth

PLUGINS = "hoi_perception.commands"


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="Hands, what they hold, and what held tools act on.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for command in (detect, smooth, download, demo, bench, doctor):
        app.command()(command)
    # Not entry_points(): it takes one distribution per name, and a ROS build's empty one hides pip's.
    plugins = {p.name: p for found in distributions() for p in found.entry_points.select(group=PLUGINS)}
    for name, plugin in plugins.items():
        app.command(name)(plugin.load())
    return app


def main() -> None:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Our own error names the file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that drafts are removed
    logging.basicConfig(format="%(message)s")
    for package in ("hoi_perception", "hoi_evaluation", "hoi_training"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        make_app()(prog_name="hoi")
    except HoiError as error:
        sys.exit(f"hoi: error: {error}")
    except OSError as error:
        sys.exit(f"hoi: error: {f'{error.filename}: ' if error.filename else ''}{first_line(error)}")
