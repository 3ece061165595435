"""The verb that connects a coding agent to a store."""

import os
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from typer import Argument, Option

from pinpack.adapters.hook.configuration import TOOLS, ToolName
from pinpack.adapters.hook.events import project_of
from pinpack.cli.app import GroupsOption, SpaceOption, app, names, opened
from pinpack.cli.hook import StateOption, state_folder
from pinpack.cli.output import say
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.errors import InvalidInput
from pinpack.core.validation import check_caller_name, check_name, check_space_name


@app.command()
def setup(
    tool: Annotated[ToolName, Argument(help="The coding agent.")],
    undo: Annotated[bool, Option("--undo", help="Take Pinpack out again. The store stays.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the change, and make none.")] = False,
    caller: Annotated[str | None, Option("--as", metavar="NAME", help="The agent's name. Default: the tool's.")] = None,
    groups: GroupsOption = None,
    run: Annotated[str | None, Option(metavar="NAME", help="The run of all its packs and writes.")] = None,
    store: Annotated[
        str | None, Option(envvar="PINPACK_STORE", metavar="DIR|URL", help="Default: .pinpack in the project.")
    ] = None,
    space: SpaceOption = None,
    state: StateOption = None,
) -> None:
    """Write the current project's MCP and hook configuration for a coding agent, and show the change."""
    from pinpack.adapters.hook.setup import Setup
    from pinpack.mcp.agent import require_agent_name

    project = project_of(Path.cwd())
    editor = Setup(TOOLS[tool], project, state_folder(state))
    location = _location(store, project)
    name = check_caller_name(TOOLS[tool].agent_name if caller is None else caller)
    require_agent_name(name)
    options = ["--as", name, "--store", location]
    for group in names(groups) or ():
        options += ["--group", group]
    if run is not None:
        options += ["--run", check_name(run, "run")]
    if space is not None:
        options += ["--space", check_space_name(space)]

    changes = editor.plan_undo() if undo else editor.plan(options)
    for change in changes:
        say(change.diff(project) + "\n")
    if dry_run:
        say("Nothing was changed, since this is a dry run.")
        return
    if not undo and "://" not in location:
        with opened(location, space=space, create=True):
            pass  # Opening creates the store, which the hook never does.
    editor.apply(changes, is_undo=undo)
    if undo:
        say("Undone. The store was kept." if changes else f"Pinpack is not set up for {tool} in {project}.")
    elif changes:
        say(f"Set up in {project}. {TOOLS[tool].next_step} To take it out: pinpack setup {tool} --undo")
    else:
        say(f"Pinpack is set up for {tool} in {project} already.")


def _location(store: str | None, project: Path) -> str:
    if store is None:
        return str(project / DEFAULT_STORE)
    if "://" not in store:
        return os.path.abspath(os.path.expanduser(store))
    if urlsplit(store).password or "password=" in store:
        raise InvalidInput("The URL has a password, and these files are often committed. Put it in ~/.pgpass instead.")
    return store
