- id: pinsmith-preflight
  name: pinsmith preflight
  description: Say whether the project will build and start.
  entry: pinsmith preflight
  language: python
  pass_filenames: false
  files: (?i)(\.(py|ipynb|txt|toml|lock|ya?ml|sh|cfg|conf)|readme\.md|\.python-version|\.dockerignore|(docker|container)file.*)$
