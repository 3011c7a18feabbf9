"""What a project installs, and what it starts. Nothing here uses the network, or runs anything.

A line of a Dockerfile goes through `docker.py`, `commands.py` (the shell) and `installers.py`.
`installs.py` records what that tool asks for.
"""
