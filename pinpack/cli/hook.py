"""The verb that coding agents call. Whatever goes wrong, it exits with 0: they take 2 as "block the prompt"."""

import os
import sys
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option
from typer.core import TyperCommand

from pinpack.cli.app import GroupsOption, ReadersOption, ResidentOption, SpaceOption, StoreOption, app, names
from pinpack.cli.output import say, warn
from pinpack.core.defaults import DEFAULT_STORE
from pinpack.core.settings import refuse_empty_space

# Claude Code takes 10,000 UTF-16 units, and Codex 2,500 tokens.
_MAX_BUDGET = 2500

StateOption = Annotated[
    Path | None, Option(metavar="DIR", help="For each session's place, and for undo. Default: ~/.local/state/pinpack.")
]


class _NeverFails(TyperCommand):
    """Reports a mistake in the options, and exits with 0 where Typer would exit with 2."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.Exit:
            raise
        except Exception as error:
            message = error.format_message() if hasattr(error, "format_message") else str(error)
            _complain(f"{message} See `pinpack hook --help`.")
            raise typer.Exit from error


@app.command(cls=_NeverFails)
def hook(
    caller: Annotated[str, Option("--as", metavar="NAME", help="The agent's name.")] = "coding-agent",
    groups: GroupsOption = None,
    run: Annotated[str | None, Option(help="Pin only this run's records, and record the turns in it.")] = None,
    readers: ReadersOption = None,
    budget: Annotated[int, Option(min=100, max=_MAX_BUDGET, help="The most tokens in one pack.")] = 2000,
    record: Annotated[bool, Option(help="Store the prompts and the answers.")] = True,
    deadline: Annotated[float, Option(min=0.1, max=600, metavar="SECONDS", help="Give up after this long.")] = 5,
    pin_ingested: Annotated[bool, Option("--pin-ingested", help="Pin what ingest brings in, too.")] = False,
    overflow: Annotated[
        Literal["page", "newest"], Option(help="Too much news comes a page a prompt, or only its newest part.")
    ] = "page",
    state: StateOption = None,
    resident: ResidentOption = True,
    store: StoreOption = DEFAULT_STORE,
    space: SpaceOption = None,
) -> None:
    """Answer a hook of Claude Code, Codex or Cursor with what is new, and record the turn."""
    # The timer is never cancelled, so that it bounds the exit too. The store is safe against a sudden end.
    timer = threading.Timer(deadline, _give_up, [deadline])
    timer.daemon = True
    timer.start()
    try:
        from pinpack.adapters.hook.events import event_from
        from pinpack.adapters.hook.session import Settings, handle

        refuse_empty_space()
        settings = Settings(
            location=store,
            name=caller,
            groups=names(groups) or [],
            run=run,
            readers=names(readers),
            budget=budget,
            records_turns=record,
            state_folder=state_folder(state),
            leaves_resident=resident and "://" not in store,
            pins_ingested=pin_ingested,
            overflow=overflow,
            space=space,
        )
        event = event_from(sys.stdin.buffer.read())
        handle(event, settings, say)
    except Exception as error:
        _complain(str(error) or type(error).__name__)


def state_folder(given: Path | None) -> Path:
    state_home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    folder = given or Path(state_home, "pinpack")
    return folder.expanduser()


def _give_up(seconds: float) -> None:
    try:
        _complain(f"Gave up after {seconds:g} s. Check the store with `pinpack status`, or raise --deadline.")
    finally:
        os._exit(0)


def _complain(message: str) -> None:
    warn("pinpack hook: " + " ".join(message.split()))
