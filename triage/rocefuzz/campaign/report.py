"""report.html: a campaign's coverage over time, its targets and its buckets."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import Sequence

from rocefuzz.campaign.history import History, Sample
from rocefuzz.findings.store import Store
from rocefuzz.reports import Triage
from rocefuzz.support import console, files
from rocefuzz.support.errors import UserError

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


def write(store: Store, shortfalls: Sequence[str] = ()) -> Path:
    """Returns the page's path. `shortfalls` say why the last run has no verdict."""
    from rocefuzz.render.page import render_campaign

    history, page = History(store.root), store.root / "report.html"
    picture = _picture([sample for sample in history.samples if sample.edges], store)
    html = render_campaign(Triage(store.buckets()), history.totals(), shortfalls, *picture)
    files.write_atomically(page, html.encode(errors="replace"))
    return page


def refresh(store: Store) -> None:
    """Failing is no reason to stop a campaign: the page is written again at its end."""
    try:
        write(store)
    except (UserError, OSError) as error:
        console.note(f"The report is not written: {error}")
