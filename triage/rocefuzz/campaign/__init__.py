"""A fuzzing campaign: libFuzzer processes that share the cores, and outlive their crashes.

supervisor.py gives out the cores; a lane.py holds one target's corpus and figures; fuzzer.py runs
one process; progress.py draws. session.py wraps a run, history.py samples it, and report.py and
plot.py make its page.
"""
