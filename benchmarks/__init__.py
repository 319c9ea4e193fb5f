"""Speed and memory, each against a yardstick run at the same time on the same machine.

To add a benchmark, add a module with `run(bench)` that yields Figures. Modules whose names start
with an underscore are helpers.
"""
