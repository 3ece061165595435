"""The types of `AsyncStore`, and those of its members that are not awaited."""

import ast
import runpy

import pinpack
from tests.support.builders import PROJECT

GENERATOR = runpy.run_path(str(PROJECT / "docs" / "make_async_stub.py"))


def test_the_stub_is_current():
    assert GENERATOR["STUB"].read_text() == GENERATOR["stub_text"](), "run `make docs`"


def test_the_stub_has_every_call_and_no_other(store):
    stub = ast.parse(GENERATOR["STUB"].read_text())
    (cls,) = [node for node in stub.body if isinstance(node, ast.ClassDef)]
    functions = [node for node in cls.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    public = {function.name for function in functions if not function.name.startswith("_")}
    assert public | {"sync"} == set(dir(pinpack.AsyncStore(store)))


def test_the_location_is_a_plain_value(store):
    assert pinpack.AsyncStore(store).location == store.location
