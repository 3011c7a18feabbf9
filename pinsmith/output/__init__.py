"""Terminal views, JSON and exports."""
