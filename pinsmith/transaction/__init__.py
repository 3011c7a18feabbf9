"""Move a Plan's files into an image, all or nothing; undo that; recover after a kill.

It decides nothing. The commands choose the Plan.
They call it through `session/apply.py`.
"""
