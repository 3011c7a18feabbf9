"""The user's files -> facts."""
