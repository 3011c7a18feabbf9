"""From a project's files to its Builds. Nothing here uses the network, or runs anything."""
