"""Equations on one line, as people type them: "(a+b)/2", "x²", "√(n)", "∑_(i=1)^n"."""

import re

from pinpack.ingest.formats.markup.inline import Position, shifted
from pinpack.ingest.formats.markup.xml_parts import Element, attribute, tag_of

_SINGLE_TERM = re.compile(r"[\d.,]+|[^\W\d]+|\([^()]*\)|\S")
# MathML writes these for a multiplication or a function's application that has no sign.
_INVISIBLE_OPERATORS = re.compile("[\u2061-\u2064]")
_MATHML_SCRIPTS: dict[str, tuple[Position, ...]] = {
    "msup": ("raised",),
    "mover": ("raised",),
    "msub": ("lowered",),
    "munder": ("lowered",),
    "msubsup": ("lowered", "raised"),
    "munderover": ("lowered", "raised"),
}
_OFFICE_SCRIPTS: dict[str, Position] = {"sup": "raised", "sub": "lowered"}


def mathml_text(element: Element) -> str:
    tag = tag_of(element).rpartition(":")[2]  # The HTML parser keeps a prefix in the name.
    if tag.startswith("annotation") or tag == "mphantom":
        return ""
    if tag == "mspace":
        return " "
    if len(element) == 0:
        return _INVISIBLE_OPERATORS.sub("", element.text or "").strip("\n\t")
    parts = [mathml_text(child) for child in element]
    if tag == "mfrac" and len(parts) == 2:
        return "; ".join(parts) if element.get("linethickness") in ("0", "0pt", "0px") else _fraction(*parts)
    if tag in _MATHML_SCRIPTS:
        return parts[0] + "".join(map(shifted, parts[1:], _MATHML_SCRIPTS[tag]))
    if tag == "msqrt":
        return _root("".join(parts), "")
    if tag == "mroot":
        return _root(parts[0], "".join(parts[1:]))
    if tag == "mfenced":
        return str(element.get("open", "(") + ", ".join(parts) + element.get("close", ")"))
    return {"mtable": "; ", "mtr": ", "}.get(tag, "").join(parts)


def office_math_text(element: Element | None) -> str:
    """The text of an `oMath` element of Word or PowerPoint, or of one inside it."""
    if element is None:
        return ""
    tag = tag_of(element)
    if tag == "t":
        return str(element.text or "")
    if tag.endswith("Pr") or tag == "del":
        return ""

    def part(name: str) -> str:
        return office_math_text(element.find(f"{{*}}{name}"))

    def sign(name: str, default: str) -> str:
        given = attribute(element.find(f"{{*}}{tag}Pr/{{*}}{name}"), "val")
        return default if given is None else given

    if tag == "f" and sign("type", "bar") == "noBar":
        return f"{part('num')}; {part('den')}"  # A binomial coefficient is no division.
    if tag == "f":
        return _fraction(part("num"), part("den"))
    if tag == "rad":
        return _root(part("e"), part("deg"))
    if tag == "nary":
        return f"{sign('chr', '∫')}{part('sub')}{part('sup')} {part('e')}"
    if tag == "func":
        return f"{part('fName')} {part('e')}"
    if tag in ("acc", "bar"):
        return _term(part("e")) + sign("chr", "\u0302" if tag == "acc" else "\u0305")
    if tag in ("limLow", "limUpp"):
        return part("e") + shifted(part("lim"), "lowered" if tag == "limLow" else "raised")
    parts = [office_math_text(child) for child in element if not tag_of(child).endswith("Pr")]
    if tag == "d":
        return sign("begChr", "(") + sign("sepChr", "|").join(parts) + sign("endChr", ")")
    text = {"m": "; ", "eqArr": "; ", "oMathPara": "; ", "mr": ", "}.get(tag, "").join(parts)
    return shifted(text, _OFFICE_SCRIPTS.get(tag, "normal"))


def _fraction(numerator: str, denominator: str) -> str:
    # The spaces keep a factor beside the fraction from reading as a digit of it.
    return f" {_term(numerator)}/{_term(denominator)} "


def _root(radicand: str, degree: str) -> str:
    return f"{shifted(degree, 'raised')}√({radicand.strip()})"


def _term(text: str) -> str:
    text = text.strip()
    return text if _SINGLE_TERM.fullmatch(text) else f"({text})"
