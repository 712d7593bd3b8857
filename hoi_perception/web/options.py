"""The options of the commands that serve a page."""

from typing import Annotated

from typer import Option

LOOPBACK = "127.0.0.1"

Host = Annotated[str, Option(help="The address to listen on. Any but loopback gets a token.")]
Port = Annotated[int, Option(help="0 takes any free port.")]
