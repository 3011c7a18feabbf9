"""The Snapshot, and the ways to get one."""
