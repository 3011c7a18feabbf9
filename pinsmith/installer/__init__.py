"""Plan -> changed image, all or nothing."""
