"""Benchmarks against Spark, Sail, DuckDB and Polars; bench/README.md describes them."""
