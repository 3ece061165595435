"""The `pinpack` command. A verb parses its arguments, calls the library and prints.

`pack` and `hook` must start quickly, so each is imported alone and imports little. For any other verb all of these
modules are imported, so a verb imports what is slow to load inside its own function.

- `app`: the Typer app, and the options that several verbs share.
- `overview`: the list of verbs in `--help`, by task.
- `quick_options`: reads the usual options of `pack` and `hook` sooner than Typer does.
- `output`: printing of results, errors and progress.
- `verbs`: the app with all its verbs.
- `pack`: pack, and the options of filters.
- `read`: search, list, get, history, why, why-not and changes.
- `write`: write, decide, settle, scratch, retire, forget and wait.
- `ingest`: ingest.
- `sync`: init, sync and sources.
- `extract`: extract.
- `admin`: status, rules, reindex, compact, export, import, doctor and backup.
- `team`: keys, limits, quarantine, audit and revert.
- `spaces`: spaces.
- `serve`: serve, mcp and resident.
- `hook`: the hook that coding agents call.
- `setup`: writes a coding agent's configuration.
- `evals`: eval and bench.
- `head_start`: a child process that opens the index while `pack` loads the tokenizer.
"""

import gc
import logging
import os
import sys
from importlib import import_module

from pinpack.cli.app import app
from pinpack.cli.output import Warnings, report_error
from pinpack.cli.quick_options import quick_call
from pinpack.core.errors import PinpackError
from pinpack.core.settings import adopt_project_store, refuse_empty_space

_QUICK_VERBS = ("pack", "hook")
# These verbs read pinpack.toml themselves, have no store, or find theirs in another way.
_VERBS_WITH_OWN_STORE = ("init", "sync", "sources", "hook", "setup", "eval", "bench")
_OBJECTS_PER_COLLECTION = 50_000
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141  # What a shell reports for a process that SIGPIPE has ended.


def main() -> None:
    # Opening a store makes many objects that live on, and collecting after every 700 of them slows the start.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    verb = sys.argv[1] if len(sys.argv) > 1 else ""
    is_quick = verb in _QUICK_VERBS
    import_module(f"pinpack.cli.{verb}" if is_quick else "pinpack.cli.verbs")
    gc.freeze()
    logging.basicConfig(format="pinpack: %(message)s", handlers=[Warnings()])
    try:
        if verb != "hook":  # The hook checks this itself, since it must exit with 0.
            refuse_empty_space()
        if _takes_project_store(verb):
            adopt_project_store()
        call = quick_call(verb, sys.argv[2:]) if is_quick else None
        if call:
            call()
            sys.exit(0)
        app(prog_name="pinpack")
    except PinpackError as error:
        report_error(error, as_json="--json" in sys.argv)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(_EXIT_INTERRUPTED)
    except BrokenPipeError:
        # Python flushes standard output at exit, which would raise the error a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_EXIT_BROKEN_PIPE)


def _takes_project_store(verb: str) -> bool:
    options = {argument.partition("=")[0] for argument in sys.argv[2:]}
    is_verb = verb[:1].isalpha() and verb not in _VERBS_WITH_OWN_STORE
    return is_verb and options.isdisjoint(("--store", "--sync", "--help", "-h"))
