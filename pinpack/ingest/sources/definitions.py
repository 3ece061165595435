"""Which definitions differ between two versions of a source file, in any common language.

Both versions are cut into blocks by their indentation. Blocks that both have are set aside, and the bodies of the
others are compared in the same way. Unlike a diff of lines, this never takes the end of one function for the end of
its neighbour, and a function that only moved has not changed. It is also many times faster than parsing both versions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from pinpack.core.source_code import container_name, defined_name, function_name

_DEEPEST_NESTING = 12
_LONGEST_HEAD_CHARS = 240
_LONGEST_NAME_CHARS = 100

# The lines of a long string or comment may have any indentation, so each is folded into one line.
_BLOCK_COMMENT = r"/\*(?<![^\s]/\*)(?s:.*?)(?:\*/|\Z)"
_TRIPLE_QUOTED = r'''"""(?<!['\\]""")(?:[^"]++|"(?!""))*+(?:"""|\Z)'''
_TRIPLE_APOSTROPHES = r"""'''(?<!["\\]''')(?:[^']++|'(?!''))*+(?:'''|\Z)"""
# Short comments and strings are matched too, so that a backtick inside one opens nothing.
_BACKTICKS = r"""//.*|'[^'\n]*+'|"[^"\n]*+"|`(?:\\`(?=[^\n]*`)|[^`])*+`"""
_HEREDOC = r"""<<[-~<]?['"]?(?P<end>[A-Z][A-Z_]+)\b(?s:.*?)(?:\n[ \t]*(?P=end)\b|\Z)"""
_LONG_TEXTS = {
    "py pyi pyx": f"{_TRIPLE_QUOTED}|{_TRIPLE_APOSTROPHES}",
    "ex exs jl nim gd": _TRIPLE_QUOTED,
    "java kt kts scala swift cs dart groovy": f"{_BLOCK_COMMENT}|{_TRIPLE_QUOTED}",
    "go js jsx mjs cjs ts tsx mts cts": f"{_BLOCK_COMMENT}|{_BACKTICKS}",
    "rb rake sh bash zsh pl pm": _HEREDOC,
    "php": f"{_BLOCK_COMMENT}|{_HEREDOC}",
}
_LONG_TEXT_BY_SUFFIX = {
    suffix: re.compile(pattern) for suffixes, pattern in _LONG_TEXTS.items() for suffix in suffixes.split()
}
_ANY_BLOCK_COMMENT = re.compile(_BLOCK_COMMENT)
# Comments, labels and lines for the preprocessor may stand at the margin in the middle of a function.
_MARGINAL = r"(?:#(?! *define)|/[/*]|(?!try|else|except|finally)\w++:(?=\n| +/[/*]))"
_AT_THE_MARGIN = re.compile(rf"\n(?=\S)(?P<lines>(?:{_MARGINAL}.*\n+)++)(?P<indent>[ \t]*)")
# A line that begins like this goes on with the statement above it.
_GOES_ON = r"(?:[\])}{>|:=]|(?:end|where|else|elif|elsif|except|finally|rescue|ensure|catch|fi|done|esac)\b)"
_INDENT = re.compile(rf"\n([ \t]*+)(?=\S)(?!{_GOES_ON})")
# In JavaScript, `#name(` begins a private method.
_COMMENT = re.compile(r"#(?! *(?:define|include|if|else|endif)|\w+[(<].*[({]$)|//|/\*|--|;;|%")
_ANNOTATION = re.compile(r"@|\[[A-Z]|template\s*<")
_RETURN_TYPE = re.compile(r"\w[\w *&:<>]*")
_IMPORT = re.compile(
    r"(?:pub\s+)?(?:import|from|use|using|require|require_relative|alias|package|#\s*include)\b[^=]*$"
    r"|[^=]*=\s*(?:require\b|@import\()"
)
_GROUPS_CONSTANTS = re.compile(r"(?:const|var|if|namespace)\b")
# In C, `struct stat *find(` begins a function, and `struct stat status;` defines nothing.
_VARIABLE_OF_A_TYPE = re.compile(r"(?:\w+ )*(?:struct|enum|union) \w+[ *]+\w+ *[(;=,[]")
_LOCAL_KEYWORDS = ("def ", "fn ", "fun ", "func ", "function ", "sub ", "class ")
_LOCAL_DEFINITION = re.compile(rf"(?:\w+ ){{0,2}}(?:{'|'.join(_LOCAL_KEYWORDS)})\w")
_METHOD = re.compile(
    r"(?!(?:if|for|foreach|while|switch|return|new|catch|synchronized|try)\b)"
    r"""(?:[^=("']*[ *&:])?#?(?P<name>[\w$]+)\s*(?:<[^()]*>)?\((?!["'])"""
)
_ALWAYS_WITH_KEYWORD = ("py", "pyi", "rb", "rake", "ex", "exs", "lua", "pl", "pm", "hs")
_EQUATION = re.compile(r"(?!(?:instance|deriving|infix[lr]?|where)\b)(?P<name>[a-z_][\w']*)")


class _Block(NamedTuple):
    """A statement or a definition, with all that is indented under it."""

    lead_in: str
    """The comments and decorators right above it."""
    head: str
    body: str


class _Scope(NamedTuple):
    """What a block is inside of."""

    suffix: str
    name: str | None = None
    is_function: bool = False
    holds_constants: bool = True
    depth: int = 0


def changed_names(path: str, before: str, after: str) -> set[str]:
    """The innermost function, method, class or top-level constant around each change to this file."""
    suffix = path.rpartition(".")[2].lower()
    names = _changes(_normalised(before, suffix), _normalised(after, suffix), _Scope(suffix))
    return {name for name in names if name and len(name) <= _LONGEST_NAME_CHARS}


def _changes(before: str, after: str, scope: _Scope) -> Iterator[str | None]:
    if before == after:
        return
    if scope.depth > _DEEPEST_NESTING:
        yield scope.name
        return
    if scope.is_function and not _may_define(before) and not _may_define(after):
        yield scope.name
        return
    old_blocks = _blocks(before)
    new_blocks = _blocks(after)
    removed = _by_scope(_without(old_blocks, new_blocks), scope)
    added = _by_scope(_without(new_blocks, old_blocks), scope)
    if scope.is_function and not removed and not added and old_blocks != new_blocks:
        yield scope.name  # Its statements have changed their order.

    for inner in {*removed, *added}:
        old_heads = [(block.lead_in, block.head) for block in removed[inner]]
        new_heads = [(block.lead_in, block.head) for block in added[inner]]
        if old_heads != new_heads:
            yield inner.name
        old_body = "".join(block.body for block in removed[inner])
        new_body = "".join(block.body for block in added[inner])
        yield from _changes(old_body, new_body, inner)


def _may_define(body: str) -> bool:
    """Most functions define no other, and then there is no need to look where in them the change is."""
    return any(keyword in body for keyword in _LOCAL_KEYWORDS)


def _without(blocks: list[_Block], others: list[_Block]) -> list[_Block]:
    """Each of `others` cancels one equal block."""
    if not blocks or not others:
        return blocks
    surplus = Counter(blocks)
    surplus.subtract(others)
    return [block for block, count in surplus.items() if count > 0]


def _by_scope(blocks: list[_Block], outer: _Scope) -> defaultdict[_Scope, list[_Block]]:
    """Group the blocks by the scope that each opens. Imports are left out, but for those inside a function."""
    groups = defaultdict(list)
    for block in blocks:
        if outer.is_function or not _IMPORT.match(block.head[:_LONGEST_HEAD_CHARS]):
            groups[_scope_of(block, outer)].append(block)
    return groups


def _scope_of(block: _Block, outer: _Scope) -> _Scope:
    head = block.head[:_LONGEST_HEAD_CHARS]
    unnamed = _Scope(outer.suffix, outer.name, outer.is_function, holds_constants=False, depth=outer.depth + 1)
    # A callback or a local variable is part of its function.
    if outer.is_function and not _LOCAL_DEFINITION.match(head):
        return unnamed
    container = container_name(head)
    if container and not _VARIABLE_OF_A_TYPE.match(head):
        return unnamed._replace(name=container, is_function=False)
    function = _function_of(head, block, outer)
    if function:
        return unnamed._replace(name=function, is_function=True)
    if outer.holds_constants:
        name = defined_name(head)
        return unnamed._replace(name=name, holds_constants=not name and bool(_GROUPS_CONSTANTS.match(head)))
    return unnamed


def _function_of(head: str, block: _Block, outer: _Scope) -> str | None:
    name = function_name(head)
    if name:
        return name
    found = None
    if outer.suffix == "hs" and outer.depth == 0:
        found = _EQUATION.match(head)
    elif outer.suffix not in _ALWAYS_WITH_KEYWORD and ("{" in head or "{" in block.body):
        # A method without a keyword looks like a call. It is known by where it stands, or by its return type.
        found = _METHOD.match(head)
        if found and outer.name is None and found.start("name") == 0:
            return None
    return found["name"] if found else None


def _blocks(text: str) -> list[_Block]:
    """Cut the text at its least indented statements. Each of its lines begins with a line break."""
    indent = min(map(len, _INDENT.findall(text)), default=0)
    blocks = []
    lead_in = ""
    return_type = ""
    for piece in _block_start(indent).split(text):
        # A comma after the last member comes and goes with the member that follows.
        head, line_break, body = piece.strip().removesuffix(",").partition("\n")
        is_above_next = bool(head) and not piece.endswith("\n")
        if is_above_next and _leads_in(head):
            lead_in += piece
        elif is_above_next and not body and not indent and not return_type and _is_return_type(head):
            return_type = f"{head} "
        elif head:
            blocks.append(_Block(lead_in, return_type + head, line_break + body))
            lead_in = ""
            return_type = ""
    if lead_in or return_type:
        blocks.append(_Block(lead_in, return_type, ""))
    return blocks


def _leads_in(head: str) -> bool:
    head = head[:_LONGEST_HEAD_CHARS]
    if _ANNOTATION.match(head):
        return not defined_name(head)
    return bool(_COMMENT.match(head))


def _is_return_type(head: str) -> bool:
    """In C, the type that a function returns may have a line of its own."""
    return head.startswith(("static ", "void", "int", "inline ")) and bool(_RETURN_TYPE.fullmatch(head))


@lru_cache(maxsize=64)
def _block_start(indent: int) -> re.Pattern[str]:
    """A line that is indented less, such as the brace that closes a class, belongs to none of the members."""
    less_indented = rf"|[ \t]{{0,{indent - 1}}}\S" if indent else ""
    return re.compile(rf"\n(?=[ \t]{{{indent}}}(?!{_GOES_ON})\S{less_indented})")


def _normalised(text: str, suffix: str) -> str:
    """Make the indentation of every line tell what the line is inside of."""
    text = "\n" + text.replace("\r\n", "\n").rstrip()
    long_text = _LONG_TEXT_BY_SUFFIX.get(suffix, _ANY_BLOCK_COMMENT)
    text = long_text.sub(lambda found: found[0].replace("\n", "\r"), text)
    return _AT_THE_MARGIN.sub(_indented_like_next_line, f"{text}\n")


def _indented_like_next_line(found: re.Match[str]) -> str:
    return f"\n{found['lines']}".replace("\n", f"\n{found['indent']}")
