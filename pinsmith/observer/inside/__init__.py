"""The part of the observer that runs inside the job, on Python 3.8 or newer.

It must not change what the job does. So it starts no thread, and imports only what Python has loaded by
itself: any other module could hide a file of the user's that has the same name. Start at `process.py`.
"""
