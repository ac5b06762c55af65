"""The figures of docs/performance.md. command.py lists the parts."""
