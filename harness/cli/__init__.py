"""The `harness` command, one file a subcommand."""


def main() -> None:
    from harness.cli.app import main  # `harness.run` lives here too, and needs no Typer.

    main()
