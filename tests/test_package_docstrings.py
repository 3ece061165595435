"""Each package's docstring is a map of that package."""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "pinpack"
PACKAGES = sorted(file.parent for file in SOURCE.rglob("__init__.py"))


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: str(package.relative_to(SOURCE.parent)))
def test_a_package_lists_exactly_its_modules_and_packages(package):
    docstring = ast.get_docstring(ast.parse((package / "__init__.py").read_text(encoding="utf-8"))) or ""
    # An entry is a line such as "- `pins`: ..." or "- `langchain`, `llama_index`: ...".
    entries = re.findall(r"^- ((?:`\w+`(?:, )?)+):", docstring, re.MULTILINE)
    listed = {name for entry in entries for name in re.findall(r"\w+", entry)}
    modules = {file.stem for file in package.glob("*.py")} - {"__init__", "__main__"}
    packages = {inner.name for inner in PACKAGES if inner.parent == package}
    assert listed == modules | packages
