"""The picture of canaries found over time."""

from __future__ import annotations

import io
from typing import Mapping, Sequence

import matplotlib
import matplotlib.figure

from measure.figures import Figure
from rocefuzz.campaign.plot import STYLE

#: The parts that can be drawn.
TITLES = {"canaries": "From an empty corpus", "rivals": "From the seeds"}
_FIRST_SECOND = 0.08
_LABELS = {"bytes": "libFuzzer's byte mutation", "afl": "AFL++"}

#: By title and by fuzzer, the seconds that each canary took.
Panels = Mapping[str, Mapping[str, Mapping[str, float]]]


def panels(results: Mapping[str, Sequence[Figure]]) -> Panels:
    ours = {n: t for f in results.get("canaries", ()) for n, t in f.data["seconds"].items()}
    drawn = {TITLES["canaries"]: {"rocefuzz": ours}} if ours else {}
    drawn.update((TITLES["rivals"], figure.data["seconds"]) for figure in results.get("rivals", ()))
    return drawn


def svg(panels: Panels, budget: float) -> bytes:
    with matplotlib.rc_context(STYLE), matplotlib.rc_context({"svg.fonttype": "none"}):
        figure = matplotlib.figure.Figure((4.5 * len(panels), 3.2), constrained_layout=True)
        row = figure.subplots(ncols=len(panels), squeeze=False)[0]
        for axes, (title, fuzzers) in zip(row, panels.items()):
            for fuzzer, seconds in fuzzers.items():
                caught = sorted(time for time in seconds.values() if time < budget)
                counts = [*range(len(caught) + 1), len(caught)]
                label = _LABELS.get(fuzzer, fuzzer)
                axes.step([_FIRST_SECOND, *caught, budget], counts, where="post", label=label)
            axes.set(title=title, xlabel="CPU seconds", ylabel=f"found, of {len(seconds)}")
            axes.set(xscale="log", xlim=(_FIRST_SECOND, budget), ylim=(0, len(seconds) * 1.04))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.yaxis.get_major_locator().set_params(integer=True)
            axes.legend(loc="lower right")
        out = io.BytesIO()
        figure.savefig(out, format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()
