"""The `harness` command, one file a subcommand."""

from harness.collector import collect_seldom


def main() -> None:
    collect_seldom()
    from harness.cli.app import main  # `harness.run` lives here too, and needs no Typer.

    main()
