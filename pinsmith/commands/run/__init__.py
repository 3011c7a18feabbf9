"""`run`: keep torch while the job runs. With `--fix`, repair a version fight and restart what died of it.

Start at `job.run`.
"""
