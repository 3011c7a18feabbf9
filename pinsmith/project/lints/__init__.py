"""The checks of the user's project, one module for each subject."""
