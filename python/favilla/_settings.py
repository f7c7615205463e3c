"""The settings that `favilla submit`, `shell` or `sql` resolved from flags and files."""

import os

VARIABLE = "FAVILLA_SETTINGS"


def from_launcher() -> dict[str, str]:
    import json  # Not at the top: most processes that load this module never get here.

    return json.loads(os.environ.get(VARIABLE, "{}"))
