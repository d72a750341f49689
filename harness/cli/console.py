"""The terminal. Users' text is never read as markup."""

from rich.console import Console


def console(stderr: bool = False, quiet: bool = False) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def say(text: str, stderr: bool = False) -> None:
    console(stderr).print(text, soft_wrap=True)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
