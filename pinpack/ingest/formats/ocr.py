"""Text that is recognised in scans and screenshots. It needs the extra `ocr`."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

from pinpack.core.errors import install_advice
from pinpack.ingest.formats import limits
from pinpack.ingest.formats.markup.page_layout import Glyph, in_reading_order, lines_by_position
from pinpack.ingest.formats.protocol import Part, Reader, Skipped, SourceFile, Unsupported
from pinpack.ingest.formats.sandbox import show_progress
from pinpack.ingest.formats.sections import Section, document_drafts, join_locator, tidy

ADVICE = f"the extra ocr reads scans. {install_advice('ocr')}"
LONGEST_SIDE_PIXELS = 2000
"""The recogniser shrinks a larger picture to this."""

# How PNG, JPEG, TIFF, GIF, WebP and BMP files begin.
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL)
# A smaller picture is an icon, and a single word is mostly a logo's.
_LEAST_SIDES_PIXELS = (20, 200)
_LEAST_CHARS = 12


@cache
def is_installed() -> bool:
    return find_spec("rapidocr") is not None


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # Each thread reserves memory, which counts against the parser's limit.
    return RapidOCR(params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 2})


def recognised_text(picture: Any) -> str:
    """The text in a Pillow image, in reading order."""
    show_progress()
    found = _engine()(picture.convert("RGB"))
    if not found.txts:
        return ""
    glyphs = []
    for corners, text in zip(found.boxes, found.txts, strict=True):
        (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
        glyphs.append(Glyph(f"{text} ", float(left), float(right), baseline=-float(bottom), size=float(bottom - top)))
    lines = in_reading_order(lines_by_position(glyphs), rules=[])
    return "\n".join(tidy("".join(glyph.text for glyph in line)) for line in lines)


def recognised_section(text: str, locator: str) -> Section:
    """Both the text and its locator say that it may be misread, since a pack may show either without the other."""
    return Section(f"[Recognised by OCR]\n{text}\n\n", join_locator(locator, "recognised by OCR"))


def reads(head: bytes) -> bool:
    return is_installed() and _SIGNATURE.match(head) is not None


def _read(file: SourceFile) -> Iterator[Part]:
    from PIL import Image

    try:
        with Image.open(file.path) as image:
            page_count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
            texts = [_page_text(image, index) for index in range(min(page_count, limits.MAX_RECOGNISED_PAGES))]
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Unsupported(f"a picture that can't be opened ({error})") from error
    if page_count > len(texts):
        yield Skipped(f"pages {len(texts) + 1}–{page_count}", limits.TOO_MANY_SCANS)
    if sum(map(len, texts)) < _LEAST_CHARS:
        yield Skipped("a picture", "it shows no text, or next to none")
        return
    pages = [(text, f"page {number}" if page_count > 1 else "") for number, text in enumerate(texts, 1)]
    yield from document_drafts(file, [recognised_section(text, locator) for text, locator in pages if text])


def _page_text(image: Any, index: int) -> str:
    from PIL import Image, ImageOps

    image.seek(index)
    if any(side < least for side, least in zip(sorted(image.size), _LEAST_SIDES_PIXELS, strict=True)):
        return ""
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    return recognised_text(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright))


PICTURE = Reader("picture", lambda file: reads(file.head), _read)
