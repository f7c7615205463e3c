"""Development tools. Run them from the root of the checkout with `python -m scripts.NAME`."""
