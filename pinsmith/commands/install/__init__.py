"""The `install` command, and the gate of `run`: plan, ask, verify and repair.

It decides what to do. `transaction/` is the layer below, which moves the files.
"""
