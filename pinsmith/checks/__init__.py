"""Facts -> Findings. No I/O."""
