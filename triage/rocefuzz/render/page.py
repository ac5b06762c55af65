"""The HTML page: one file, with no script and nothing to load."""

from __future__ import annotations

from typing import Mapping, Sequence

import jinja2

from ..reports import Triage
from .ladder import lay_out
from ..support.console import counted, safe
from .text import remarks, summary


def render_html(triage: Triage) -> str:
    """The page, with each bucket's stack, program, ladder diagram and members."""
    return _render("page.html", triage, subject="triage")


def render_campaign(
    triage: Triage,
    targets: Sequence[Mapping[str, object]],
    shortfalls: Sequence[str],
    plot: str,
    no_plot: str,
) -> str:
    """The same below a table of targets, and the trusted SVG `plot` or the reason for none."""
    values = {"targets": targets, "shortfalls": shortfalls, "plot": plot, "no_plot": no_plot}
    return _render("campaign.html", triage, subject="campaign", **values)


def _render(template: str, triage: Triage, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(counted=counted, lay_out=lay_out, remarks=remarks)
    return environment.get_template(template).render(values, triage=triage, summary=summary(triage))


def _visible(value: object) -> object:
    """Spells out control characters; markup made by the templates is left alone."""
    return safe(value) if type(value) is str else value
