"""The gate's checks. Each takes a Case and yields findings. All that they know comes through the Case.

A Case is one image (a Snapshot), what it should be (a Goal), and the rules and tables (the Knowledge).
"""
