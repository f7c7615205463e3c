"""The runner of the data-driven SQL tests; tests/sql/README.md describes their format."""
