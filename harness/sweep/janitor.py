"""Cleans up after a local Ray, however its driver ends. Some of Ray's agents outlive a killed one.

It runs as a script, waits for the driver's end of its standard input to close, and then ends the
processes that name the driver's private Ray folder.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil


def clean_up(folder: str) -> None:
    for process in psutil.process_iter(["cmdline"]):
        is_ours = any(f"{folder}/" in word for word in process.info["cmdline"] or ())
        if is_ours and process.pid != os.getpid():
            with suppress(psutil.Error):
                for doomed in (*process.children(recursive=True), process):
                    with suppress(psutil.Error):
                        doomed.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(sys.argv[1])
