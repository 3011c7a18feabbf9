"""The gate's checks. Each takes a Case and yields findings. All that they know comes through the Case."""
