"""Shows a triage as a table, JSON, SARIF or an HTML page. Text from logs stays text in each."""

from .data import render_json
from .page import render_html
from .sarif import render_sarif
from .table import print_buckets, render_table

__all__ = [
    "print_buckets",
    "printable",
    "render_html",
    "render_json",
    "render_sarif",
    "render_table",
]
