"""A fuzzing campaign: libFuzzer processes that share the cores, and outlive their crashes.

preflight.py replays what is known before the search; supervisor.py gives out the cores; a lane.py
holds one target's corpus and figures.py its counts; fuzzer.py runs one process; progress.py draws.
session.py wraps a run, history.py samples it, and report.py and plot.py make its page.
"""
