"""What a project installs, and what it starts. Nothing here uses the network, or runs anything."""
