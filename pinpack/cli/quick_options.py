"""Reading a verb's options without Typer's own conversion.

Loading that conversion takes longer than getting a pack from the process that holds the index. Only the usual cases
are read here. Help, mistakes and all else are left to Typer.
"""

import inspect
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import typer

from pinpack.cli.app import app

log = logging.getLogger("pinpack")


def quick_call(verb: str, arguments: list[str]) -> Callable[[], object] | None:
    """The verb's function with its options, or None if Typer has to read them."""
    callbacks = [command.callback for command in app.registered_commands]
    [function] = [callback for callback in callbacks if getattr(callback, "__name__", "") == verb]
    assert function is not None
    command = typer.main.get_command(app).commands[verb]  # type: ignore[attr-defined]
    parameters = inspect.signature(function).parameters
    try:
        given, left_over, _ = command.make_parser(typer.Context(command)).parse_args(list(arguments))
        if left_over or given.keys() - parameters.keys():
            return None
        options = {}
        for option in command.params:
            value = given.get(option.name)
            if value is None and option.envvar:
                value = os.environ.get(option.envvar) or None
            if value is not None:
                options[option.name] = _converted(value, parameters[option.name].annotation)
    except Exception as error:
        log.debug("The options are left to Typer, because of %s.", type(error).__name__)
        return None
    return partial(function, **options)


def _converted(given: object, annotation: Any) -> object:
    [option] = annotation.__metadata__
    value = msgspec.convert(given, annotation.__origin__, strict=False, dec_hook=lambda _, text: Path(text))
    if value is None or (option.min is not None and not option.min <= value <= option.max):
        raise ValueError("out of range")
    return value
