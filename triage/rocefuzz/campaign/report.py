"""report.html: a campaign's coverage over time, its targets and its buckets."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import Sequence

from rocefuzz import console, files
from rocefuzz.campaign.history import History, Sample
from rocefuzz.errors import UserError
from rocefuzz.reports import Triage
from rocefuzz.store import Store

REFRESH_SECONDS = 600


def _picture(samples: Sequence[Sample], store: Store) -> tuple[str, str]:
    """The plot, or else why there is none."""
    if len({sample.seconds for sample in samples}) < 2:
        return "", "The campaign is too short for a plot."
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    if not os.access(os.path.expanduser("~"), os.W_OK):
        os.environ.setdefault("MPLCONFIGDIR", str(store.work().absolute() / "matplotlib"))
    try:
        from rocefuzz.campaign import plot
    except ImportError:
        return "", "The plot needs matplotlib (python3-matplotlib); history.jsonl has its data."
    return plot.svg(samples), ""


def _rows(samples: Sequence[Sample]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name in sorted({sample.target for sample in samples}):
        ends = list({sample.run: sample for sample in samples if sample.target == name}.values())
        last, tried = ends[-1], sum(end.tried for end in ends)
        edges = f"{last.edges:,} of {last.all_edges:,}"
        rows.append((f"fuzz_{name}", f"{tried:,}", edges, f"{last.corpus:,}"))
    return rows


def write(store: Store) -> Path | None:
    """Returns the page's path. Failing to write it is no reason to stop: it can be made again."""
    from rocefuzz.render.page import render_campaign

    page = store.root / "report.html"
    try:
        samples = History(store.root).samples
        html = render_campaign(Triage(store.buckets()), _rows(samples), *_picture(samples, store))
        files.write_atomically(page, html.encode(errors="replace"))
    except (UserError, OSError) as error:
        console.note(f"The report is not written: {error}")
        return None
    return page
