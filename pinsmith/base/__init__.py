"""Errors, text, versions, URLs and files. Nothing here knows about images."""
