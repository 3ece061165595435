"""What a release offers stays, and what is added to it is added on purpose."""

import subprocess
import sys

import pytest

import pinpack
from tests.release import surface
from tests.support.frameworks import needs

PARTS = [surface.CORE, *(pytest.param(part, marks=needs(module)) for part, module in surface.FRAMEWORKS.items())]


@pytest.mark.parametrize("part", PARTS)
def test_every_pinned_line_still_holds(part):
    pinned = {line for line in surface.pinned() if surface.part_of(line) == part}
    broken = sorted(pinned - surface.facts(part))
    assert not broken, "Users rely on these, so bring them back:\n" + "\n".join(broken)


@pytest.mark.parametrize("part", PARTS)
def test_every_fact_of_today_is_pinned(part):
    new = sorted(surface.facts(part) - surface.pinned())
    assert not new, "If these are to be public for good, run python -m tests.release.surface:\n" + "\n".join(new)


def test_every_result_type_is_exported():
    exported = {getattr(pinpack, name) for name in pinpack.__all__}
    assert surface.result_types() - exported == set()


def test_the_types_of_extraction_load_on_first_use():
    script = "import sys, pinpack; print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert pinpack.Extraction.__module__ not in result.stdout.split()
    assert set(pinpack.__all__) <= set(dir(pinpack))
    assert not hasattr(pinpack, "Unknown")
