"""What a page shows through its controls: ticks, choices and filled fields, and the macros of Confluence."""

from pinpack.ingest.formats.markup.inline import check_box
from pinpack.ingest.formats.markup.xml_parts import Element

_TYPED_INPUTS = {"text", "number", "date", "datetime-local", "time", "month", "week", "email", "tel", "url"}
# Editors that draw their own boxes keep the state in one of these attributes.
_STATE_ATTRIBUTES = ("aria-checked", "data-checked", "data-list", "data-tag", "data-task-state")
_STATES = {"true": True, "checked": True, "to-do:completed": True, "done": True}
_STATES |= {"false": False, "unchecked": False, "to-do": False, "todo": False}
# The other parameters of a macro, such as a language or a colour, are settings.
_SHOWN_PARAMETERS = {"title", "key", ""}
_NOTICE_MACROS = {"info", "note", "tip", "warning"}
_TARGET_NAMES = ("ri:content-title", "ri:filename", "ri:username", "ri:account-id", "ri:userkey", "ri:value")
_SILENT_TAGS = {"ac:task-id", "ac:task-uuid", "ac:task-status", "ac:placeholder", "ac:adf-attribute", "ac:adf-fallback"}
_HTML_TAG_OF = {
    "ac:plain-text-body": "pre",
    "ac:rich-text-body": "div",
    "ac:layout-cell": "div",
    "ac:adf-node": "div",
    "ac:task-list": "ul",
    "ac:task": "li",
    "ac:image": "img",
}


def control_text(element: Element) -> str:
    """The text that stands for a control, or before an item of a task list. It is empty for other elements."""
    is_checked = _tick(element)
    if is_checked is not None:
        return f" {check_box(is_checked)} "
    if element.tag == "input" and element.get("type", "text").lower() in _TYPED_INPUTS:
        return f" {element.get('value', '')} "
    if element.tag == "select":
        first = [] if "multiple" in element.attrib else element.xpath(".//option/text()")[:1]
        return " {} ".format(", ".join(element.xpath(".//option[@selected]/text()") or first))
    if element.tag == "time" and not (element.text or len(element)):
        return str(element.get("datetime", ""))
    return ""


def _tick(element: Element) -> bool | None:
    if element.tag == "en-todo":  # Evernote
        return bool(element.get("checked") == "true")
    if element.tag == "input" and element.get("type", "").lower() in ("checkbox", "radio"):
        return "checked" in element.attrib
    if not element.attrib:
        return None
    classes = element.get("class", "").split()
    if "checkbox-on" in classes or "checkbox-off" in classes:  # Notion
        return "checkbox-on" in classes
    if "data-inline-task-id" in element.attrib:  # Confluence
        return "checked" in classes
    for name in _STATE_ATTRIBUTES:
        state = _STATES.get(element.get(name, "").lower())
        if state is not None and element.find(".//input") is None:
            return state
    return None


def expand_confluence_macros(root: Element) -> None:
    """Turn the elements of Confluence's storage format into the HTML that its pages show."""
    for element in root.xpath("//*[starts-with(name(), 'ac:') or starts-with(name(), 'ri:')]"):
        name = element.get("ac:name", "")
        if element.tag == "ac:task":
            is_done = any(child.tag == "ac:task-status" and child.text == "complete" for child in element)
            element.set("data-checked", str(is_done))
        elif element.tag == "ac:structured-macro" and name in _NOTICE_MACROS:
            element.tag = "div"
            element.text = f"{name.capitalize()}: "
        elif element.tag == "ac:parameter" and name in _SHOWN_PARAMETERS:
            element.tail = f" {element.tail or ''}"
        elif element.tag == "ac:parameter" or element.tag in _SILENT_TAGS:
            element.clear(keep_tail=True)
        elif element.tag == "ac:emoticon":
            element.text = element.get("ac:emoji-fallback") or f"({name})"
        elif element.tag.startswith("ri:") and not _has_link_text(element.getparent()):
            target = next(filter(None, map(element.get, _TARGET_NAMES)), "")
            element.text = f"@{target}" if element.tag == "ri:user" else target
        element.tag = _HTML_TAG_OF.get(element.tag, element.tag)


def _has_link_text(link: Element | None) -> bool:
    return link is None or link.tag == "img" or any(child.tag.endswith("link-body") for child in link)
