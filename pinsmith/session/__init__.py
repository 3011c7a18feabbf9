"""What the commands share: from options to a Case, to a Plan, to a changed image."""
