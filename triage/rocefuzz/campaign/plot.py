"""The picture of coverage over time. Importing this module loads matplotlib, which is slow."""

from __future__ import annotations

import io
from typing import Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rocefuzz.campaign.history import Sample

_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_LEAST_UNITS_SHOWN = 3
_INCHES = (9, 4)
_HEADROOM = 1.06
STYLE = {
    "svg.hashsalt": "rocefuzz",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "legend.frameon": False,
}


def curve(samples: Sequence[Sample]) -> list[int]:
    """One target's edges. A process that is still loading has lost none, but a new build may."""
    edges: list[int] = []
    for before, sample in zip([None, *samples], samples):
        same_build = before is not None and before.all_edges == sample.all_edges
        edges.append(max(edges[-1], sample.edges) if same_build else sample.edges)
    return edges


def _figure(samples: Sequence[Sample]) -> Figure:
    span = max(sample.seconds for sample in samples)
    unit, size = next((u for u in _UNITS if span >= _LEAST_UNITS_SHOWN * u[1]), _UNITS[-1])
    figure = Figure(figsize=_INCHES, constrained_layout=True)
    axes = figure.subplots()
    for name in sorted({sample.target for sample in samples}):
        own = [sample for sample in samples if sample.target == name]
        edges = curve(own)
        label = f"fuzz_{name}: {edges[-1]:,}".replace("$", r"\$")
        times = [sample.seconds / size for sample in own]
        style = {"drawstyle": "steps-post", "marker": "o", "markersize": 4, "markevery": [-1]}
        axes.plot(times, edges, label=label, clip_on=False, **style)
    ends = sorted({sample.run: sample.seconds / size for sample in samples}.values())[:-1]
    for end in ends:
        axes.axvline(end, color="0.5", linestyle=":", label="resumed" if end == ends[0] else None)
    axes.set(xlabel=f"campaign time ({unit})", ylabel="edges covered", xlim=(0, None))
    axes.set_ylim(0, _HEADROOM * max(sample.edges for sample in samples))
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
    return figure


def svg(samples: Sequence[Sample]) -> str:
    """An <svg> element. Its text is drawn as outlines, so no name in it can become markup."""
    text = io.StringIO()
    matplotlib.rcdefaults()
    with matplotlib.rc_context(STYLE):
        _figure(samples).savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()[text.getvalue().index("<svg") :]
