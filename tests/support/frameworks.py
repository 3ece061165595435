"""What the tests of adapters and examples need of the agent frameworks."""

import importlib.util
import os

import pytest

NO_TRACING = {
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "AUTOGEN_DISABLE_RUNTIME_TRACING": "true",
}


def needs(*modules):
    """A mark that skips a test if one of the modules is missing, unless PINPACK_REQUIRE_EXTRAS is set."""
    missing = [module for module in modules if not importlib.util.find_spec(module)]
    return pytest.mark.skipif(
        bool(missing) and not os.environ.get("PINPACK_REQUIRE_EXTRAS"),
        reason=f"needs {', '.join(missing)}: pip install -e '.[dev,dev-adapters]'",
    )
