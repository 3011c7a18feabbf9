"""`preflight`: work out the image that a project will get, and check the project against it."""
