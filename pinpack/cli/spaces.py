"""The verbs that make, list and drop spaces."""

from typing import Annotated

import typer
from typer import Argument

from pinpack.cli.app import JsonOption, StoreOption, app, opened
from pinpack.cli.output import say_result
from pinpack.core.defaults import DEFAULT_STORE

spaces_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(spaces_app, name="spaces", help="Make, list and drop spaces. Other verbs take --space.")
NameArgument = Annotated[str, Argument(help="The space's name.")]


@spaces_app.command("create")
def create_space(name: NameArgument, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """Make an empty space, unless there is one of that name."""
    with opened(store, space=None, create=True) as handle:
        space = handle.create_space(name)
    say_result(space, f"The space {space.name!r} is ready.", as_json=as_json)


@spaces_app.command("list")
def list_spaces(store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """List the spaces other than the default one."""
    with opened(store, space=None) as handle:
        spaces = []
        page = handle.list_spaces()
        while page:
            spaces += page
            page = handle.list_spaces(after=page[-1].name)
    lines = [f"{space.created.date()}  {space.name}" for space in spaces]
    say_result(spaces, "\n".join(lines) or "There is only the default space.", as_json=as_json)


@spaces_app.command("drop")
def drop_space(name: NameArgument, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """Erase a space from every file, with its records, keys and audit log."""
    with opened(store, space=None) as handle:
        handle.drop_space(name)
    say_result({"dropped": name}, f"Dropped the space {name!r}.", as_json=as_json)
