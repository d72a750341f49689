"""Python's garbage collector, in the processes that are ours."""

import atexit
import gc


def collect_seldom() -> None:
    """torch and transformers make millions of objects that stay. By default the collector walks
    them again and again, which is a quarter of the time that they take to import and to exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
