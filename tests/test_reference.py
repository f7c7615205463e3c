"""The function reference says what the definitions do."""

from scripts import reference, registry


def test_the_reference_is_current(favilla_binary):
    page = reference.page(registry.load(favilla_binary))
    is_current = reference.PAGE.read_text(encoding="utf-8") == page
    assert is_current, "docs/functions.md is stale: run `make reference`"
