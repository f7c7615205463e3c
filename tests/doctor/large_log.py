"""Times the history server on a million tasks: `python -m tests.doctor.large_log LOG`.

The first task of LOG, a plain event log of Favilla or Spark, is repeated within its stage.
"""

import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from scripts import servers
from tests.event_logs import history

TASKS = 1_000_000


def enlarge(log, target):
    lines = log.read_text().splitlines(keepends=True)
    start, end = (next(own for own in lines if f'Task{word}"' in own) for word in ("Start", "End"))
    template = re.sub(r'"(Task ID|Index)":\d+', r'"\1":@', start + end)
    with target.open("w") as file:
        for line in lines:
            if line is end:
                file.writelines(template.replace(":@", f":{10**6 + n}") for n in range(TASKS))
            file.write(line)
    return json.loads(end)["Stage ID"]


def main(log):
    with tempfile.TemporaryDirectory(prefix="favilla-history-") as folder:
        stage = enlarge(Path(log), target := Path(folder, "large"))
        print(f"{target.stat().st_size / 2**30:.1f} GiB")
        os.sync()
        with history(servers.favilla_binary(), folder) as pages:
            application = json.loads(pages.text("/api/v1/applications"))[0]["id"]
            root = re.search(r'href="(/history/[^"]+)"', pages.text("/"))[1].rstrip("/")
            api = f"/api/v1/applications/{application}/stages"
            tabs = [
                "",
                "",
                "/jobs",
                "/stages",
                f"/stages/stage?id={stage}&attempt=0",
                "/SQL",
                "/executors",
            ]
            for path in [*(root + tab for tab in tabs), api, f"{api}/{stage}/0/taskList"]:
                started = time.perf_counter()
                pages.text(path)
                print(f"{time.perf_counter() - started:7.3f} s  {path}")
            print(re.search("VmHWM.*", Path(f"/proc/{pages.pid}/status").read_text())[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
