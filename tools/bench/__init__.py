"""`make bench`: pinsmith beside pip and uv, as whole processes. docs/benchmarks.md has the method."""
