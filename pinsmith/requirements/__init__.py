"""Read requirements from pip's format, pyproject.toml, scripts, Dockerfiles and notebooks."""
