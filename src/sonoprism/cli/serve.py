"""`sonoprism serve`"""

import os
import sys
from typing import Annotated

from sonoprism.cli import batch
from sonoprism.cli.batch import MODEL, option
from sonoprism.errors import require_extra

SERVER = "Server"
Host = Annotated[
    str, option(SERVER, "Any address but loopback needs a password in SONOPRISM_PASSWORD.", metavar="ADDRESS")
]
Port = Annotated[int, option(SERVER, "0 takes any that is free.", min=0, max=65535, metavar="N")]
Open = Annotated[
    bool, option(SERVER, "Open the page in a browser, if run from a terminal.", "--open/--no-open")
]
MaxUpload = Annotated[int, option(SERVER, "The largest upload.", min=1, metavar="MB")]
Keep = Annotated[float, option(SERVER, "Remove uploads and results after this.", min=0.0001, metavar="HOURS")]
EnhancerName = Annotated[str | None, option(MODEL, "The model that removes noise.", metavar="NAME|PATH")]


def serve(
    host: Host = "127.0.0.1",
    port: Port = 7860,
    open_browser: Open = True,
    max_upload: MaxUpload = 4000,
    keep: Keep = 12,
    model: batch.Model = None,
    enhancer: EnhancerName = None,
    device: batch.Device = "auto",
    threads: batch.Threads = None,
) -> None:
    """Separate, enhance and use the codec tools in your browser.

    Example: sonoprism serve --port 8000
    """
    require_extra("web", "fastapi", "uvicorn", "jinja2", "matplotlib")
    import webbrowser
    from threading import Thread

    from sonoprism import Enhancer, Separator
    from sonoprism.web import server
    from sonoprism.web.tasks import all_tasks

    limits = server.Limits(os.environ.get("SONOPRISM_PASSWORD"), max_upload * 1_000_000, keep * 3600)
    with server.listen(host, port, limits.password) as listener:
        name = {"": "localhost", "0.0.0.0": "localhost", "::": "[::1]"}.get(host)
        url = f"http://{name or (f'[{host}]' if ':' in host else host)}:{listener.getsockname()[1]}"

        def ready() -> None:
            print(f"Sonoprism is at {url} (Ctrl+C stops it, and removes its uploads and results)", flush=True)
            if open_browser and sys.stdout.isatty():
                Thread(target=webbrowser.open, args=[url], daemon=True).start()

        separator = Separator.load(model, device=device, threads=threads)
        tasks = all_tasks(separator, Enhancer.load(enhancer, device=device, threads=threads))
        server.serve(listener, tasks, limits, ready)
