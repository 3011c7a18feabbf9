"""The text of a failure -> its causes."""
