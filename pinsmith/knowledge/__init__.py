"""TOML -> profiles, rules and hardware tables."""
