"""See each Python process of a job from inside: what it does to the world, and what it dies of.

`boot/` and `inside/` run in the job's own interpreters, and write notes. The other files read those notes.
"""
