"""Judge a release by its source, which is far cheaper than a trial."""
