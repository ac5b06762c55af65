"""Running `fuzz` and `corpus minimize` as Slurm job arrays, over a folder that all nodes see.

scheduler.py speaks to Slurm; job.py keeps one array's folder, into which bundle.py copies the
binaries; task.py is where each task starts. fuzzing.py and minimizing.py each hold both halves of
one command: the one that submits and merges, and the one that runs on a node.
"""
