"""Writing the page: plain HTML and SVG, with no script and nothing to fetch."""

from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from tabgraph import __version__
from tabgraph.files import atomic
from tabgraph.report.figures import Page
from tabgraph.report.run import RunFacts

_TEMPLATES = Environment(
    loader=PackageLoader("tabgraph.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_report(page: Page, name: str, out: Path, run: RunFacts | None = None) -> None:
    """Write a page under a model's name. A training run adds its outcome and its notes."""
    html = _TEMPLATES.get_template("page.html").render(
        name=name, run=run, page=page, written=datetime.now(UTC), version=__version__
    )
    with atomic(out) as draft:
        draft.write_text(html, encoding="utf-8")
