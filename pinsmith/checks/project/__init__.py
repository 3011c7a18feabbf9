"""What was read from the user's project -> Findings, each with its file and line."""
