"""The command line inside the test's own process, which spares each command the start of an interpreter."""

from typer.testing import CliRunner

from pinpack.cli.verbs import app


def printed_by(*arguments, **environment):
    """Run a command, and return its standard output and error. An error that `main` would report is raised."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], env=environment, catch_exceptions=False)
    return result.stdout_bytes.decode() + result.stderr_bytes.decode()
