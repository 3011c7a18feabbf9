"""List, show, write and audit profiles."""
