"""Cleans up after a local Ray, however its driver ends. Some of Ray's agents outlive a killed one.

It runs as a script, waits for the driver's end of its standard input to close, and then ends the
processes that belong to the driver's private Ray folder.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def belongs(process: psutil.Process, folder: str) -> bool:
    # Those that rename themselves overwrite their environment, but they log into the folder.
    if process.name().startswith("ray::"):
        return any(file.path.startswith(f"{folder}/") for file in process.open_files())
    return process.environ().get("HOME") == folder


def clean_up(folder: str) -> None:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if belongs(process, folder):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(sys.argv[1])
