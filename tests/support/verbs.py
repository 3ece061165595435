"""The command's verbs, run inside the test's process, which saves the start of an interpreter for each."""

from contextlib import chdir

from typer.testing import CliRunner

from pinpack.cli.verbs import app


def verbs_in(folder):
    """Return a function like the `cli` fixture. A library error is raised, where the real command would print it."""

    def run(*arguments, status=0, stdin=""):
        words = [str(argument) for argument in arguments]
        runner = CliRunner(env={"PINPACK_STORE": str(folder / "store")})
        with chdir(folder):
            result = runner.invoke(app, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run
