"""The parts of a mail or a commit message that say nothing: signatures, footers, disclaimers and trailers.

Losing a writer's words is worse than showing a signature, so each rule asks for more than one sign.
"""

import re
from collections.abc import Iterator

_LONGEST_FOOTER_LINE_CHARS = 300
_LONGEST_DISCLAIMER_CHARS = 2500
_LONGEST_SIGNATURE_LINES = 16
_LONGEST_SIGNATURE_LINE_CHARS = 100

_DEVICE = (
    r"(?:i(?:phone|pad|os)|android|blackberry|samsung|galaxy|(?:smart|mobile |cell )?phone|mobil\w*+|tablet|handy"
    r"|gmail|outlook|yahoo|proton ?mail|windows|nabble|superhuman)\b"
)
# A line that says nothing, wherever it stands.
_FOOTER_LINE = re.compile(
    r"(?i)(?:sent (?:from|with|via|using)|gesendet (?:von|mit)|envoyé (?:de|depuis|à partir de)) "
    rf"(?:\S++ ){{0,3}}{_DEVICE}"
    r"(?: [\w.]++){0,3}\.?(?: ?<\S++)?$"
    rf"|von meinem (?:\S++ ){{0,2}}{_DEVICE}.{{0,30}} gesendet\.?$"
    r"|(?:get|obtenir|télécharger) outlook (?:for|pour) |outlook für \w++ (?:beziehen|herunterladen)"
    r"|\[\[alternative .{1,30} deleted\]\]$|-++ ?next part ?-++$|an? .{0,40}attachment was scrubbed"
    r"|\[(?:cid:|image: )[^\]]*+\]$|please consider the environment before printing"
    r"|(?:[a-z]++(?:-[a-z]++)?-by: .*@|change-id: |git-svn-id: )"
    r"|- \[(?:release notes|changelog|commits|upgrade guide)\]\(http\S++$|bumps \S++ from \S++ to \S++$"
    r"|[-_=*]{9,}+$"
)
_LIST_FOOTER = re.compile(
    r"(?i).{1,60} mailing list\n(?:\S++\n)?\S*/listinfo/|you received this (?:message|e?-?mail) because"
    r"|to unsubscribe(?: from this (?:group|list|mailing)|,? (?:e-?mail|send|click|visit))"
)
_ATTRIBUTION = re.compile(r"(?is)(?:on|am|le) (?=.{0,40}\d).{6,200}\b(?:wrote|schrieb\b.{0,100}|a écrit\s?):$")
_LEGAL_OPENING = re.compile(
    r"(?i)\W{0,9}(?:confidential|disclaimer|important|notice|legal|privileged|(?:this|the (?:information|contents?))\b"
    r".{0,40}(?:mail|message|communication|transmission)|if you (?:are not|have received)|diese (?:e-?mail|nachricht)"
    r"|der inhalt dieser|wenn sie nicht der|ce (?:message|courriel|mail|e-?mail)|si vous n'êtes pas)"
)
_LEGAL_PHRASES = re.compile(
    r"(?i)(confiden|vertraulich)|(privileged|geschützte)|(intended\s(?:only|solely|recipient|for\sthe))"
    r"|(in\serror|by\smistake|irrtümlich|par\serreur)|(notify\sthe\ssender|absender|expéditeur)"
    r"|(prohibited|nicht\sgestattet|interdite)|(addressee|adressat|destinataire)"
)
_LEAST_LEGAL_PHRASES = 3

_SIGN_OFF = re.compile(
    r"(?i)(?:(?:(?:with |all the )?(?:best|kind(?:est)?|warm(?:est)?|many|thanks (?:and|&)(?: best)?) )?"
    r"(?:regards|wishes|cheers|best|thanks|thank you|(?:yours )?sincerely|yours(?: truly| faithfully)?|br|hth)"
    r"(?: again| in advance)?"
    r"|(?:mit )?(?:(?:freundlich|best|herzlich|lieb|viel|schön)en? )?gr(?:ü|ue|u)(?:ß|ss)(?:en?)?|mfg|vg|lg"
    r"|(?:bien |très )?(?:cordialement|amicalement)|bien à (?:vous|toi)|(?:sincères |meilleures )?salutations"
    r"|bonne journée)[ ,.!]*+$"
)
_GREETING = re.compile(r"(?i)(?:hi|hello|hey|dear|hallo|liebe|sehr geehrte|bonjour|salut|cher)[^\n.?]{0,40}$")
_POSTSCRIPT = re.compile(r"(?i)\(?(?:p\.? ?){1,2}s\b|n\.?b\b|btw\b")
_CONTACT = re.compile(r"@|https?:|www\.|\d[\d ()./-]{7}")
_CODE_OR_ITEM = re.compile(r"^(?:[-+*$#\[] ?\D|\d++[.)] )|[={}]|<-|\w\(|[?:;]$|[Vv]ersion \d|\d{4}-\d\d-\d\d\b")
_SMALL_WORDS = frozenset("of and for the at in de du la des et von van der und für".split())  # noqa: SIM905


def stands_alone(line: str) -> bool:
    """Whether the line is boilerplate whatever follows it, so that no paragraph may hold it with others."""
    return len(line) <= _LONGEST_FOOTER_LINE_CHARS and _FOOTER_LINE.match(_unquoted(line)) is not None


def begins_afresh(line: str) -> bool:
    """Whether a signature or a postscript may begin at this line, also without a blank line before it."""
    line = _unquoted(line[:_LONGEST_SIGNATURE_LINE_CHARS])
    return line == "--" or _SIGN_OFF.match(line) is not None or _POSTSCRIPT.match(line) is not None


def boilerplate_in(paragraphs: list[str], author: str = "") -> set[int]:
    """The numbers of the paragraphs of one message that say nothing."""
    paragraphs = ["\n".join(filter(None, map(_unquoted, paragraph.split("\n")))) for paragraph in paragraphs]
    boilerplate = {number for number, paragraph in enumerate(paragraphs) if _is_footer(paragraph)}
    boilerplate.update(_dependency_metadata(paragraphs))
    # A mail may say no more than "Thanks", so a signature comes only after something else.
    said = [number for number, paragraph in enumerate(paragraphs) if not _GREETING.match(paragraph)]
    said = [number for number in said if number not in boilerplate]
    for place in range(1, len(said)):
        following = said[place : place + _LONGEST_SIGNATURE_LINES]
        if said[place] not in boilerplate and not paragraphs[said[place - 1]].endswith(":"):
            length = _signature_length([paragraphs[number] for number in following], author)
            boilerplate.update(following[:length])
    return boilerplate


def _unquoted(line: str) -> str:
    return line.lstrip("> \t\xa0").rstrip()


def _is_footer(paragraph: str) -> bool:
    if len(paragraph) > _LONGEST_DISCLAIMER_CHARS:
        return False
    if not paragraph or ("\n" not in paragraph and stands_alone(paragraph)):
        return True
    if _LIST_FOOTER.match(paragraph.removeprefix("--\n")) or _ATTRIBUTION.match(paragraph):
        return True
    if not _LEGAL_OPENING.match(paragraph):
        return False
    return len({found.lastindex for found in _LEGAL_PHRASES.finditer(paragraph)}) >= _LEAST_LEGAL_PHRASES


def _dependency_metadata(paragraphs: list[str]) -> Iterator[int]:
    """The YAML with which Dependabot ends its commit messages."""
    is_inside = False
    for number, paragraph in enumerate(paragraphs):
        goes_on = is_inside and paragraph.startswith("- dependency-name:")
        is_inside = goes_on or paragraph.startswith("---\nupdated-dependencies:")
        if is_inside:
            yield number


def _signature_length(paragraphs: list[str], author: str) -> int:
    """How many of the paragraphs are a signature that begins with the first."""
    opening = paragraphs[0].partition("\n")[0][:_LONGEST_SIGNATURE_LINE_CHARS]
    is_signed_off = _SIGN_OFF.match(opening) is not None
    if not (is_signed_off or opening == "--" or _is_name_of(opening, author)):
        return 0
    lines: list[str] = []
    length = 0
    for paragraph in paragraphs:
        own_lines = paragraph.split("\n")[0 if length else 1 :]
        # A link that stands apart is more likely the mail's own than the signature's.
        is_reference = length > 0 and len(own_lines) == 1 and paragraph.count("/") > 3
        is_too_long = len(lines) + len(own_lines) > _LONGEST_SIGNATURE_LINES
        if is_reference or is_too_long or not all(map(_may_be_signature, own_lines)):
            break
        lines += own_lines
        length += 1
    is_last = length == len(paragraphs)
    if not is_signed_off:
        return length if is_last or _CONTACT.search("\n".join(lines)) else 0
    if not lines:
        return length if is_last else 0
    return length if _is_name(lines[0]) or lines[0] == "--" else 0


def _is_name(line: str) -> bool:
    words = line.lstrip("-/~ ").split()
    is_sentence = line.endswith((".", "!")) and len(words[-1] if words else "") > 2
    return 0 < len(words) <= 5 and not is_sentence and not any(map(str.isdigit, line)) and _may_be_signature(line)


def _is_name_of(line: str, author: str) -> bool:
    names = re.findall(r"\w\w++", author.casefold())
    words = re.findall(r"\w\w++", line.casefold())
    return bool(words) and words[0] in names and line[-1] not in ",:" and _is_name(line)


def _may_be_signature(line: str) -> bool:
    """A line of a signature is a name, a title, an address or a way to reach someone. It is no sentence."""
    if line == "--" or _SIGN_OFF.match(line) or re.fullmatch(r"[-/~]\s?[A-Z]\w++", line):
        return True
    if len(line) > _LONGEST_SIGNATURE_LINE_CHARS or _POSTSCRIPT.match(line) or _CODE_OR_ITEM.search(line):
        return False
    words = [word.strip(",.!") for word in line.split()]
    plain_words = [word for word in words if word.isalpha() and word.islower() and word not in _SMALL_WORDS]
    is_sentence = bool(plain_words) and line.endswith((".", "!"))
    return len(plain_words) <= 2 and not is_sentence
