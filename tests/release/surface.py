"""Pinpack's public surface as plain lines, one fact a line.

Run this file to add today's new facts to surface.txt. It never removes a line, since users may rely on each.
A result is described by the way to it, such as `pinpack.Store.pack().items.seq`, so that inner modules and classes
can move and be renamed.
"""

import ast
import dataclasses
import importlib.util
import inspect
import json
import pkgutil
import re
import sys
import tempfile
import tomllib
import typing
from functools import cache
from pathlib import Path

import msgspec
import typer

import pinpack
from pinpack.cli.verbs import app
from pinpack.mcp.tools import TOOLS
from pinpack.retrieval.weights import WEIGHTS, RankingConfig
from pinpack.server.app import create_app

LIST = Path(__file__).with_name("surface.txt")
PROJECT = Path(__file__).resolve().parents[2]

# What the README, the docs, the examples and the Dockerfile import or name, besides the exports.
DOCUMENTED = {
    "pinpack.adapters.agent_framework": ["PinpackProvider"],
    "pinpack.adapters.autogen": ["PinpackMemory"],
    "pinpack.adapters.langgraph": ["PinpackStore"],
    "pinpack.adapters.conversation": ["Conversation"],
    "pinpack.adapters.extras": ["MissingExtra", "from_extra"],
    "pinpack.adapters.langchain": ["PinpackRetriever"],
    "pinpack.adapters.llama_index": ["PinpackRetriever"],
    "pinpack.adapters.openai_agents": ["PinpackFilter"],
    "pinpack.cli": ["main"],
    "pinpack.evals.big_mailbox": ["main"],
    "pinpack.evals.history.questions": ["history_sets"],
    "pinpack.evals.loading": ["load_sets"],
    "pinpack.evals.run": ["evaluate"],
    "pinpack.evals.stores": ["Setup", "stores_of"],
    "pinpack.retrieval.embedders": ["DEFAULT_MODEL", "load_embedder"],
}

# The adapters that can't be imported without a framework, and the module of that framework.
FRAMEWORKS = {
    "pinpack.adapters.agent_framework": "agent_framework",
    "pinpack.adapters.autogen": "autogen_core",
    "pinpack.adapters.langgraph": "langgraph",
    "pinpack.adapters.langchain": "langchain_core",
    "pinpack.adapters.llama_index": "llama_index",
    "pinpack.adapters.openai_agents": "agents",
}
CORE = "core"
PARTS = [CORE, *FRAMEWORKS]

SPECIAL_METHODS = {
    "__aenter__",
    "__aexit__",
    "__bool__",
    "__call__",
    "__enter__",
    "__exit__",
    "__getitem__",
    "__iter__",
    "__len__",
    "__str__",
}


def pinned():
    return set(LIST.read_text(encoding="utf-8").splitlines())


def part_of(line):
    """The adapter that a line is about, or else the core."""
    for module in FRAMEWORKS:
        if line.startswith(f"python {module}."):
            return module
    return CORE


@cache
def facts(part):
    if part != CORE:
        return frozenset(_module(part, DOCUMENTED[part]))
    lines = {*_python(), *_command("pinpack", typer.main.get_command(app)), *_mailbox_script()}
    lines.update(_http(), _mcp(), _variables(), _packaging(), _signals())
    return frozenset(lines)


def result_types():
    """The package's own classes that public calls return, or that their results hold."""
    waiting = [pinpack.Store]
    found = set()
    while waiting:
        cls = waiting.pop()
        if cls in found:
            continue
        found.add(cls)
        for hint in _fields(cls).values():
            waiting.extend(_classes_in(hint))
        for name, member in _members(cls).items():
            waiting.extend(_classes_in(_result(name, member)))
    return found


def _python():
    for name in ("pinpack", "pinpack.ingest"):
        exports = importlib.import_module(name).__all__
        yield from (f"export {name}.{export}" for export in exports)
        yield from _module(name, exports)
    for name, names in DOCUMENTED.items():
        if name not in FRAMEWORKS:
            yield from _module(name, names)
    yield from _async_store()


def _module(module_name, names):
    module = importlib.import_module(module_name)
    for name in names:
        path = f"python {module_name}.{name}"
        value = getattr(module, name)
        if inspect.isclass(value):
            yield f"{path} is a class"
            yield from _constructor(path, value)
            yield from _class(path, value, ())
        elif callable(value):
            yield from _signature(path, value)
            yield from _held(f"{path}()", _result(name, value), ())
        else:
            yield f"{path} = {_shown(value)}"


def _async_store():
    # Most of its methods exist only on an instance.
    with tempfile.TemporaryDirectory() as folder, pinpack.open(Path(folder) / "store") as store:
        face = pinpack.AsyncStore(store)
        for name in dir(face):
            if hasattr(face, name):
                yield f"python pinpack.AsyncStore.{name} exists"


def _constructor(path, cls):
    if issubclass(cls, BaseException):
        yield from _error(path, cls)
    # A store comes from `open`, and the parameters of a data class are its fields.
    is_written_out = inspect.isfunction(cls.__init__) and not dataclasses.is_dataclass(cls)
    if is_written_out and cls is not pinpack.Store:
        yield from _signature(path, cls.__init__)
    if dataclasses.is_dataclass(cls):
        for name, parameter in inspect.signature(cls).parameters.items():
            yield f"{path}({name}) {_default(parameter)}"


def _error(path, cls):
    for base in cls.__mro__[1:-1]:
        if not _is_ours(base) or base.__name__ in pinpack.__all__:
            yield f"{path} is a {base.__name__}"
    # An error crosses HTTP by this name.
    yield f"{path} is named {cls.__name__}"
    for name in vars(cls("message")):
        yield f"{path}.{name} is an attribute"


def _class(path, cls, outer):
    outer = (*outer, cls)
    positions = getattr(cls, "__match_args__", ())
    for name, hint in _fields(cls).items():
        place = f" at position {positions.index(name)}" if name in positions else ""
        yield f"{path}.{name} is a field{place}"
        yield from _held(f"{path}.{name}", hint, outer)
    for name in _attributes(cls):
        yield f"{path}.{name} is an attribute"
    for name, member in _members(cls).items():
        if inspect.isfunction(member):
            yield from _signature(f"{path}.{name}", member)
            yield from _held(f"{path}.{name}()", _result(name, member), outer)
        else:
            yield f"{path}.{name} is a property"
            yield from _held(f"{path}.{name}", _result(name, member), outer)


def _held(path, hint, outer):
    for cls in _classes_in(hint):
        if cls in (pinpack.Store, pinpack.AsyncStore):
            yield f"{path} gives {cls.__name__}"
        elif cls not in outer and cls is not RankingConfig:  # Its fields are for tuning, and change with the model.
            yield from _class(path, cls, outer)


def _signature(path, function):
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    yield f"{path}() is {'an async' if is_async else 'a plain'} call"
    parameters = inspect.signature(function).parameters.values()
    parameters = [parameter for parameter in parameters if parameter.name not in ("self", "cls")]
    for position, parameter in enumerate(parameters):
        if parameter.kind == parameter.VAR_POSITIONAL:
            yield f"{path}(*) from position {position}"
        elif parameter.kind == parameter.VAR_KEYWORD:
            yield f"{path}(**) takes further keywords"
        elif parameter.kind == parameter.KEYWORD_ONLY:
            yield f"{path}({parameter.name}) keyword-only, {_default(parameter)}"
        else:
            yield f"{path}({parameter.name}) {parameter.kind.description} at {position}, {_default(parameter)}"


def _default(parameter):
    if parameter.default is parameter.empty:
        return "required"
    return f"default {_shown(parameter.default)}"


def _shown(value):
    """A value as text that is the same on every machine, and names no class."""
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, set | frozenset):
        return f"[{', '.join(sorted(map(_shown, value)))}]"
    return "(an object)"


def _is_ours(value):
    return value.__module__.partition(".")[0] == "pinpack"


def _own_bases(cls):
    return [base for base in reversed(cls.__mro__) if _is_ours(base)]


def _fields(cls):
    fields = {}
    for base in _own_bases(cls):
        for name, hint in inspect.get_annotations(base).items():
            if not name.startswith("_"):
                fields[name] = _resolved(hint, base.__module__)
    return fields


def _attributes(cls):
    """The public attributes that a written-out constructor sets."""
    if dataclasses.is_dataclass(cls) or not inspect.isfunction(cls.__init__) or not _is_ours(cls.__init__):
        return []
    return re.findall(r"self\.([a-z]\w*)(?::[^=\n]+)? = ", inspect.getsource(cls.__init__))


def _members(cls):
    """The public methods and properties, without those that a framework's base class brings."""
    members = {}
    for base in _own_bases(cls):
        for name, member in vars(base).items():
            if name.startswith("_") and name not in SPECIAL_METHODS:
                continue
            if isinstance(member, classmethod | staticmethod):
                member = member.__func__
            function = _function_of(member)
            if inspect.isfunction(function) and _is_ours(function):
                members[name] = member
    return members


def _function_of(member):
    if isinstance(member, property):
        return member.fget
    # A cached property keeps its function as `func`.
    return inspect.unwrap(getattr(member, "func", member))


def _result(name, member):
    # The results of the ingest protocol are public only as JSON, which the routes pin.
    if name.startswith("ingest_"):
        return None
    function = _function_of(member)
    return _resolved(inspect.get_annotations(function).get("return"), function.__module__)


def _resolved(hint, module_name):
    holder = type("Holder", (), {"__annotations__": {"hint": hint}})
    return typing.get_type_hints(holder, _names_in(module_name), {})["hint"]


@cache
def _names_in(module_name):
    """A module's names, with those that it imports for type checkers only."""
    module = sys.modules[module_name]
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(compile(ast.Module(node.body, []), module_name, "exec"), names)
    return names


def _classes_in(hint):
    if inspect.isclass(hint) and _is_ours(hint):
        yield hint
    for argument in typing.get_args(hint):
        yield from _classes_in(argument)


def _command(path, command):
    yield f"cli {path}"
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        need = "required" if parameter.required else f"default {_shown(parameter.default)}"
        if parameter in arguments:
            count = "many values" if parameter.nargs == -1 else "one value"
            names = [f"argument {arguments.index(parameter)}"]
        else:
            count = "no value" if parameter.is_flag else "many values" if parameter.multiple else "one value"
            names = [*parameter.opts, *parameter.secondary_opts]
        for name in names:
            yield f"cli {path} {name} takes {count}, {need}"
            for choice in _choices(parameter):
                yield f"cli {path} {name} may be {choice}"
            if parameter.envvar:
                yield f"cli {path} {name} reads {parameter.envvar}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", subcommand)


def _choices(parameter):
    # Older versions of Typer keep them on the parameter's type.
    described = getattr(parameter, "type_descriptor", None) or parameter.type
    return getattr(described, "choices", None) or ()


def _mailbox_script():
    # Its parser is made inside `main`, so the source is all there is to look at.
    module = importlib.import_module("pinpack.evals.big_mailbox")
    for name in re.findall(r'add_argument\(\s*"([^"]+)"', inspect.getsource(module)):
        yield f"cli python -m pinpack.evals.big_mailbox {name}"


def _http():
    with tempfile.TemporaryDirectory() as folder, pinpack.open(Path(folder) / "store") as store:
        server = create_app(store)
        document = server.openapi()
    for route in server.routes:
        for method in route.methods - {"HEAD"}:
            yield f"http {method} {route.path}"
    schemas = document["components"]["schemas"]
    errors = []
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"http {method.upper()} {path}"
            for parameter in operation.get("parameters", ()):
                yield f"{route} query {parameter['name']} is {'required' if parameter['required'] else 'optional'}"
            if method == "post":
                request = operation["requestBody"]["content"]["application/json"]["schema"]
                yield from _schema(f"{route} request $", request, schemas, is_input=True)
                response = operation["responses"]["200"]["content"]["application/json"]["schema"]
                yield from _schema(f"{route} response $", response, schemas)
            errors.extend(operation["responses"]["default"]["content"].items())
    for media_type, content in errors:
        yield from _schema(f"http error {media_type} $", content["schema"], schemas)


def _schema(path, schema, schemas, is_input=False, outer=()):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name not in outer:
            yield from _schema(path, schemas[name], schemas, is_input, (*outer, name))
        return
    if "type" in schema:
        yield f"{path} may be {schema['type']}"
    for value in schema.get("enum", ()):
        yield f"{path} may be {json.dumps(value)}"
        if isinstance(value, str):  # The schema of an enumeration needn't state its type.
            yield f"{path} may be string"
    inner = [(path, choice) for choice in schema.get("anyOf", ())]
    inner += [(f"{path}[{position}]", item) for position, item in enumerate(schema.get("prefixItems", ()))]
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(keyword), dict):
            inner.append((path + step, schema[keyword]))
    for name, field in schema.get("properties", {}).items():
        inner.append((f"{path}.{name}", field))
        if not is_input:
            yield f"{path}.{name} exists"
        elif name in schema.get("required", ()):
            yield f"{path}.{name} is required"
        elif "default" in field:
            yield f"{path}.{name} defaults to {json.dumps(field['default'])}"
        else:
            yield f"{path}.{name} is optional"
    for inner_path, inner_schema in inner:
        yield from _schema(inner_path, inner_schema, schemas, is_input, outer)


def _mcp():
    for name, tool in TOOLS.items():
        yield f"mcp {name}"
        schema = msgspec.json.schema(tool)
        yield from _schema(f"mcp {name} $", schema, schema["$defs"], is_input=True)


@cache
def _sources():
    """The text of every module. A subpackage's folder needn't lie in the package's own."""
    names = {module.name for module in pkgutil.iter_modules(pinpack.__path__, "pinpack.") if module.ispkg}
    names.update(name for name in sys.modules if name.startswith("pinpack."))
    folders = set(pinpack.__path__)
    for name in names:
        folders.update(getattr(importlib.import_module(name), "__path__", ()))
    files = {file for folder in folders for file in Path(folder).rglob("*.py")}
    return [file.read_text(encoding="utf-8") for file in files]


def _variables():
    # Only reads count, so that a message can't stand in for a variable which is no longer read.
    names = set(re.findall(r'(?:_variable\(|envvar=)"(PINPACK_[A-Z_]+)"', "\n".join(_sources())))
    return [f"variable {name}" for name in names]


def _packaging():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for name, target in project["scripts"].items():
        yield f"script {name} = {target}"
    for name in project["optional-dependencies"]:
        yield f"extra {name}"
    for source in _sources():
        for group in re.findall(r'(?:GROUP = |group=)"(pinpack\.\w+)"', source):
            yield f"entry-point group {group}"


def _signals():
    for weights in WEIGHTS.values():
        yield from (f"signal {name}" for name in weights)
    # An explanation also names what counts without a weight, such as freshness.
    for source in _sources():
        for parts in re.findall(r"parts \|= \{(.*?)\}", source, re.DOTALL):
            yield from (f"signal {name}" for name in re.findall(r'"(\w+)":', parts))


def main():
    known = pinned() if LIST.exists() else set()
    today = set()
    for part in PARTS:
        if part == CORE or importlib.util.find_spec(FRAMEWORKS[part]):
            today.update(facts(part))
        else:
            print(f"Left out {part}, which needs {FRAMEWORKS[part]}.")
    LIST.write_text("".join(f"{line}\n" for line in sorted(known | today)), encoding="utf-8")
    print(f"Added {len(today - known)} lines to {LIST.name}.")


if __name__ == "__main__":
    main()
