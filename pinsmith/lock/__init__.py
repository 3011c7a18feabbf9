"""Write a pylock.toml, and check or install an image by one."""
