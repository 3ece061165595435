"""Which definitions an edit is credited to."""

import pytest

from pinpack.ingest.sources.definitions import changed_names

SOURCES = {
    "a.py": '''import os
from json import (
    loads,
)

LIMITS = {
    "day": 10,
}


class Till:
    """Holds money."""

    def open(self):
        return "opened"

    # Rounds down.
    @retry(
        times=3,
    )
    def total(
        self,
        rate,
    ) -> int:
        query = """
SELECT price = 1
"""
# print(query)
        key = lambda row: row.cost

        def rounded(value):
            return value // 100

        return rounded(query)

    currency = "EUR"
''',
    "a.go": """import (
\t"fmt"
)

const (
\tretries = 3
)

type centsAsHex int

// Total adds up.
func (t *Till) Total() int {
\tquery := `
SELECT price`
again: // Until it works.
\treturn sum(query)
}
""",
    "A.java": """import java.util.List;

public class Till {
  /**
   * Adds up.
   */
  @Override
  public java.math.BigDecimal total(int rate) throws IOException {
    synchronized (this) {
      return sum(rate);
    }
  }
}
""",
    "a.ts": """const fs = require('node:fs');

export const format = (cents: number) => {
\twarn('`cents` is old');
\treturn `EUR`;
};

export class Till {
\tasync total(rate: number): Promise<number> {
\t\tconst cheap = () => limit;
\t}

\t#round(value) {
\t\treturn floor(value);
\t}
}
""",
    "a.c": """#include <stdio.h>
#define LIMIT 10

static int
total(int rate)
{
#ifdef DEBUG
    trace(rate);
#endif
out:
    return sum;
}

struct till *find(int id) {
    struct stat status;
}
""",
    "a.rs": """use std::fmt;

#[derive(Debug)]
pub struct Till {
    cents: u32,
}

impl Till {
    /// Adds up.
    pub fn total<T>(&self) -> u32
    where
        T: Copy,
    {
        self.sum()
    }
}
""",
    "a.rb": """module Shop
  class Till
    def empty?
      run <<~SQL
SELECT price
      SQL
    rescue Timeout
      retry_later
    end
  end
end
""",
    "a.ex": '''defmodule Shop.Till do
  alias Shop.Price

  @doc """
  Adds up.
  """
  def total(rate) do
    sum(rate)
  end
end
''',
    "a.hs": "import Data.List\n\ntotal :: Int -> Int\ntotal rate = go rate\n  where go = succ\n",
    "a.zig": "pub fn Till(comptime T: type) type {\n    return struct {\n        fn total() T {\n"
    "            return sum;\n        }\n    };\n}\n",
}
# For each file, the word that is edited, and the definition that is credited.
EDITS = {
    "a.py": "os: loads: day:LIMITS Holds:Till opened:open Rounds:total times:total rate:total SELECT:total print:total "
    "cost:total 100:rounded EUR:Till",
    "a.go": "fmt: 3:retries int:centsAsHex adds:Total SELECT:Total sum:Total",
    "A.java": "List: Adds:total Override:total IOException:total sum:total",
    "a.ts": "node: EUR:format limit:total floor:round",
    "a.c": "stdio: 10:LIMIT static:total DEBUG:total trace:total sum:total status:find",
    "a.rs": "fmt: Debug:Till cents:Till Adds:total Copy:total sum:total",
    "a.rb": "SELECT:empty Timeout:empty retry_later:empty",
    "a.ex": "Price: Adds:total sum:total",
    "a.hs": "List: Int:total succ:total",
    "a.zig": "comptime:Till sum:total",
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("path", SOURCES)
def test_an_edit_is_credited_to_the_innermost_definition(path, line_end):
    before = SOURCES[path].replace("\n", line_end)
    for edit in EDITS[path].split():
        word, name = edit.split(":")
        after = before.replace(word, f"{word}8", 1)
        assert changed_names(path, before, after) == set(name.split()), word


@pytest.mark.parametrize(
    ("path", "frame", "member"),
    [
        ("a.py", "class Till:\n{}", "    @property\n    def {}(self):\n        return 0\n\n"),
        ("A.java", "class Till {{\n{}}}\n", "  @Test\n  void {}() {{\n    run();\n  }}\n"),
        ("a.js", "const till = {{\n{}}};\n", "  {}() {{\n    run();\n  }},\n"),
    ],
)
def test_neighbours_are_not_credited_with_an_added_removed_or_moved_method(path, frame, member):
    def source(names):
        return frame.format("".join(member.format(name) for name in names))

    for names in ("xab", "axb", "abx"):
        assert changed_names(path, source("ab"), source(names)) == {"x"}
        assert changed_names(path, source(names), source("ab")) == {"x"}
    assert changed_names(path, source("ab"), source("ba")) == set()


def test_the_order_of_statements_is_part_of_a_function():
    inner = "    def inner():\n        pass\n"
    assert changed_names("a.py", f"def f():\n{inner}    a()\n    b()\n", f"def f():\n{inner}    b()\n    a()\n") == {
        "f"
    }


@pytest.mark.parametrize("path", ["a.py", "a.js", "a.c", "a.php"])
@pytest.mark.parametrize("filler", ["\n", " ", "/* ", '"""', "`", "#\n", "<<END\n", "a ", "("])
def test_text_that_is_no_program_defines_nothing(path, filler):
    assert changed_names(path, "", filler * 20_000 + "!") == set()


def test_nesting_has_a_limit():
    nested = "".join(f"{' ' * depth}if x:\n" for depth in range(1, 1500))
    assert changed_names("a.py", "", f"class Deep:\n{nested}") == {"Deep"}
