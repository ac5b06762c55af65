"""The picture of canaries found over time."""

from __future__ import annotations

import io
from typing import Mapping

import matplotlib
from matplotlib.figure import Figure

from rocefuzz.campaign.plot import STYLE

_FIRST_SECOND = 0.08
_LABELS = {"bytes": "libFuzzer's byte mutation", "afl": "AFL++"}


def svg(panels: Mapping[str, Mapping[str, Mapping[str, float]]], budget: float) -> bytes:
    """`panels` has, by title and by fuzzer, the seconds that each canary took."""
    with matplotlib.rc_context(STYLE), matplotlib.rc_context({"svg.fonttype": "none"}):
        figure = Figure(figsize=(4.5 * len(panels), 3.2), constrained_layout=True)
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
