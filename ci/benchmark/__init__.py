"""The figures of docs/performance.md, each measured beside its baseline."""
