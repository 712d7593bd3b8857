"""`hoi web`."""

from typing import Annotated

from typer import Option

from ..settings import AUTO, HELP, Backend, Precision
from ..web.options import LOOPBACK, Host, Port


def web(
    model: Annotated[str, Option(help=HELP["model"])] = AUTO,
    device: Annotated[str, Option(help=HELP["device"])] = AUTO,
    backend: Annotated[Backend, Option(help=HELP["backend"])] = AUTO,
    precision: Annotated[Precision, Option(help=HELP["precision"])] = AUTO,
    host: Host = LOOPBACK,
    port: Port = 8080,
) -> None:
    """Serve a page that tries the model on an uploaded picture or short video."""
    from ..web.serving import Site

    site = Site(host, port)

    from ..detection import Detector
    from ..web.demo import PAGE, Demo

    detector = Detector.load(model, device=device, backend=backend, precision=precision)
    site.serve(PAGE, Demo(detector).routes())
