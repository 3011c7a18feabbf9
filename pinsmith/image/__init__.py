"""The Snapshot, which is all that is known of an image, and the ways to get one."""
