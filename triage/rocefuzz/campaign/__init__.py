"""A fuzzing campaign: libFuzzer processes that share the cores, and go on after crashes.

preflight.py replays what is known before the search, and supervisor.py gives out the cores.
fuzzed_target.py holds one target's corpus, stats.py its counts, and fuzzer.py runs one process.
session.py wraps a run, progress.py shows it, history.py samples it, and report.py writes its page.
"""
