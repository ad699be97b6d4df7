"""What every report shares: escaped templates, and figures embedded in the page itself."""

import base64
import io
from functools import cache
from typing import TYPE_CHECKING, Any

from sonoprism.errors import require_extra

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

ACCENT, CONTRAST, MUTED = "#2563c9", "#d9600f", "#7a8494"


def require_report() -> None:
    """Call before long work, so that a missing extra doesn't waste it."""
    require_extra("report", "jinja2", "matplotlib")


def render_page(template: str, **context: Any) -> str:
    """Render a file from `templates/`. Pages extend base.html, whose policy forbids outside requests."""
    return templates("sonoprism.report").get_template(template).render(context)


@cache
def templates(*packages: str) -> Environment:
    """Those in each package's `templates/` folder. They escape every value."""
    require_report()
    import jinja2

    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(list(map(jinja2.PackageLoader, packages))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def new_figure(width: float = 5.2, height: float = 3.4) -> Figure:
    """A figure that pyplot never sees, so it is safe in threads and notebooks. Sizes are in inches."""
    require_report()
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=150, layout="constrained")


def figure_uri(figure: Figure) -> str:
    """For an <img> tag's src."""
    image = io.BytesIO()
    figure.savefig(image, format="png", transparent=True)
    return data_uri(image.getvalue(), "image/png")


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
