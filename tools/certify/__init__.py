"""Certify every shipped profile: `make certify`."""
