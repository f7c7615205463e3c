"""Tests that drive Favilla through the stock PySpark client."""
