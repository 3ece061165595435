"""What a line of source code defines or calls, in any common language.

Patterns are used, and not a parser, so that the same answer can be had for a stored chunk, for the header of a
hunk in a diff, and for a language that has no grammar here.
"""

import re
from typing import NamedTuple

PROGRAM_SUFFIXES = frozenset(
    """ada bash c cc cjs clj cljs cpp cr cs cts cxx d dart el elm erl ex exs f90 fish fs gd gleam go groovy h hh hpp hrl
    hs hxx java jl js jsx kt kts lua m mjs ml mli mm mts nim nix php pl pm proto ps1 py pyi pyx r rake rb rkt rs scala
    scm sh sol sql svelte swift tcl tf ts tsx v vb vim vue zig zsh""".split()  # noqa: SIM905
)

_LONGEST_HEAD_CHARS = 240

# Repeats are possessive wherever they could overlap, so that no line makes a pattern try many ways through it.
_NAME = r"[A-Za-z_$][\w$]*+"
_TYPE_ARGUMENTS = r"<(?:[^<>]|<(?:[^<>]|<[^<>]*+>)*+>)*+>"
_QUALIFIED_NAME = rf"(?:{_NAME}(?:{_TYPE_ARGUMENTS})?+(?:\.|::?|\\)(?=[~#$\w]))*+([~#]?{_NAME})"
_PARAMETERS = r"\((?:[^()]|\([^()]*+\))*+\)"

_MODIFIERS = re.compile(
    r"(?:(?:@(?!interface)[\w.]++(?:\([^()]*+\))?|(?:pub|private|protected)(?:[(\[][\w ]++[)\]])?"
    r"|public|internal|fileprivate"
    r"|export|default|open|final|static|abstract|sealed|async|unsafe|extern(?: \"C\")?|inline|override|virtual|suspend"
    r"|local|declare|partial|readonly|implicit|lazy|expect|actual|mutating|convenience|required|const|constexpr"
    rf"|operator|infix|tailrec|typedef|module\.exports =|template ?{_TYPE_ARGUMENTS}"
    r"|(?:case|data|value|enum|annotation|inner|class|record|fun)(?= (?:class|object|struct|func|interface) )"
    r")\s++)*+"
)
# Only a declaration begins with one of these, so what follows needs less proof.
_DECLARING_MODIFIER = re.compile(r"\b(?:public|private|protected|internal|abstract|override|virtual|static|async)\b")
# A receiver in Go or type parameters in Kotlin stand between the keyword and the name.
_BEFORE_NAME = rf"\s++(?:\([^()]*+\)\s*+|{_TYPE_ARGUMENTS}\s*+)?&?"
# What may follow the name. In a sentence such as "class names are long", another word does.
_AFTER_NAME = r"[?!']?(?=\s*+(?:$|[^\w\s.]|[A-Z0-9]|[a-z]\b|(?:do|extends|implements|where|final|private)\b))"
_NO_KEYWORD = (
    r"(?!(?:return|else|new|await|throw|raise|yield|if|elif|elseif|unless|while|until|for|foreach|case|when|switch"
    r"|match|guard|try|catch|assert|not|and|or|with|in|is|go|defer|do|then|end|echo|using|lock|synchronized|repeat"
    r"|function|func|fn|out|ref|typeof|sizeof|delete|let|var|val|from|import|select)\b)"
)
_TYPE = rf"{_NO_KEYWORD}\w++(?:(?:\.|::)\w++|{_TYPE_ARGUMENTS}|\[[, ]*+\]|\?|\.\.\.)*+[\s*&]++"
_TYPED_PARAMETER = rf"(?:@\w++ )?(?:{_TYPE}){{1,4}}\w++(?:\[\])?\s*+[,)=]"
_FUNCTION_NAME = rf"{_NO_KEYWORD}{_QUALIFIED_NAME}(?:{_TYPE_ARGUMENTS})?+"

_CONTAINER = re.compile(
    r"(?:class|struct|enum|union|@?interface|trait|protocol|object|module|mod(?=.*\{)|defmodule|defprotocol|namespace"
    rf"|record|actor|contract|type|typealias|newtype|data)\s++{_QUALIFIED_NAME}(?!\s*+[*&,]| \w++[;,)]){_AFTER_NAME}"
    # A type in Go, a type in Zig, an alias in C++, and the end of a `typedef` in C.
    rf"|type ({_NAME}) (?:(?:struct|interface|func|map|chan)\b|[\w.*]++$)"
    rf"|({_NAME}) = (?:(?:packed|extern) )?(?:struct|enum|union|class)\b ?[({{A-Z]"
    rf"|using ({_NAME}) ="
    rf"|\}} ({_NAME});"
)
_FUNCTION_BY_KEYWORD = re.compile(
    r"(?:defp?|defmacrop?|defguardp?|defdelegate|defn|fn|func?|function\*?|sub|proc|macro_rules!|#\s*+define(?= \w+))"
    rf"{_BEFORE_NAME}{_QUALIFIED_NAME}(?:{_AFTER_NAME}|(?<=[A-Z]) )"
    r"|(init)\??(?:<[^(]*+)?\((?:\) |$|\w++(?: \w++)?: [A-Z@\[(])"
)
_FUNCTION_AS_VALUE = re.compile(
    rf"(?:(?:var|let)\s++)?{_QUALIFIED_NAME}\s*+(?::(?:[^=]|=>)++=|[:=])\s*+(?:async\s*+)?"
    rf"(?:function\b|lambda\b[^:]*+:|(?:{_TYPE_ARGUMENTS})?(?:{_PARAMETERS}(?::[^=]++)?|\w++)\s*+=>(?![^(){{]*+;))"
)
_DECLARED_FUNCTION = re.compile(rf"(?:{_TYPE_ARGUMENTS} )?(?:{_TYPE}){{0,4}}{_FUNCTION_NAME}\(")
# As in C: a type, the name, and parameters that have types. A prototype ends in a semicolon, and defines nothing.
_TYPED_FUNCTION = re.compile(
    rf"(?:{_TYPE}){{1,5}}{_FUNCTION_NAME}\((?:$|void\)|\)(?=\s*+(?:$|[{{a-z]|[-=]>))|{_TYPED_PARAMETER})"
    r"(?:[^;]*+$|[^{=]*+(?:\{|=>))"
)
# A constructor, a method in TypeScript, or a function of a shell. A name in capitals is a macro's.
_BARE_FUNCTION = re.compile(
    rf"(?:[gs]et |\*)?(?![A-Z_]++\(){_NO_KEYWORD}([#~]?[\w$-]++)(?:{_TYPE_ARGUMENTS})?+"
    rf"(?: ?\(\)\s*+\{{|\({_TYPED_PARAMETER}.*\{{\}}?$|{_PARAMETERS}: [^;=]*\{{$)"
)
# Deeper in a file, this is more often a call that is given a block, as in Kotlin and Swift.
_UNTYPED_METHOD = re.compile(rf"(?: {{2,4}}|\t)(?:set )?{_NO_KEYWORD}(#?[a-z_][\w$]*+)\([\w$, ]++\) \{{$")
# A signature in Haskell. A long one has only the name on its first line.
_SIGNATURE = re.compile(r"([a-z_]\w*+)'*+\s++::(?:\s|$)|([a-z]++[A-Z]\w*+)'*+$")
_CONSTANT = re.compile(rf"(?:(?:var|let|val)\s++)?({_NAME})\s*+(?::[^=]++)?=(?![=>~])")
_CALL = re.compile(rf"(?<![\w$])({_NAME})[?!]?\(")


def function_name(line: str) -> str | None:
    """The name of the function or method whose definition this line begins."""
    return _function_in(_head_of(line))


def container_name(line: str) -> str | None:
    """The name of the class, module or other type whose definition this line begins."""
    return _container_in(_head_of(line))


def defined_name(line: str) -> str | None:
    """The name of the type, the function or the top-level constant whose definition this line begins."""
    head = _head_of(line)
    return _container_in(head) or _function_in(head) or _constant_in(head)


def called_names(line: str) -> list[str]:
    return _CALL.findall(line)


def is_program(path: str) -> bool:
    _, dot, suffix = path.rpartition(".")
    return bool(dot) and suffix.lower() in PROGRAM_SUFFIXES


class _Head(NamedTuple):
    """The start of a line, in three parts."""

    indentation: str
    modifiers: str
    rest: str


def _head_of(line: str) -> _Head:
    line = line[:_LONGEST_HEAD_CHARS].rstrip()
    code = line.lstrip()
    modifiers = _MODIFIERS.match(code)
    end = modifiers.end() if modifiers else 0
    return _Head(line[: len(line) - len(code)], code[:end], code[end:])


def _container_in(head: _Head) -> str | None:
    return _name_by(_CONTAINER, head.rest)


def _function_in(head: _Head) -> str | None:
    name = _name_by(_FUNCTION_BY_KEYWORD, head.rest) or _name_by(_FUNCTION_AS_VALUE, head.rest)
    if name:
        return name
    if "(" in head.rest:
        name = _name_before_parameters(head)
    if name or head.indentation:
        return name
    return _name_by(_SIGNATURE, head.rest)


def _name_before_parameters(head: _Head) -> str | None:
    if head.modifiers and _DECLARING_MODIFIER.search(head.modifiers):
        return _name_by(_DECLARED_FUNCTION, head.rest)
    return (
        _name_by(_TYPED_FUNCTION, head.rest)
        or _name_by(_BARE_FUNCTION, head.rest)
        or _name_by(_UNTYPED_METHOD, head.indentation + head.rest)
    )


def _constant_in(head: _Head) -> str | None:
    return None if head.indentation else _name_by(_CONSTANT, head.rest)


def _name_by(pattern: re.Pattern[str], code: str) -> str | None:
    """Each way through a pattern has one group, which is the name."""
    found = pattern.match(code)
    if found is None or found.lastindex is None:
        return None
    return found[found.lastindex].lstrip("~#")
