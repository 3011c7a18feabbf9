"""pylock.toml: making one, reading one, and the plan that applies one."""
