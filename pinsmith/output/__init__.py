"""The console, and the views of findings and plans that several commands share."""
