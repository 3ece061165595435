"""Source code is cut along its definitions."""

import pytest

from pinpack.ingest.formats.code import definition_spans


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        (
            "python",
            'import os\n\n# Why.\n@cache\ndef a():\n    pass\nclass B:\n    "PAD"\n    def m(self): ...\n',
            "1 3a 7B 9B.m",
        ),
        ("typescript", 'export const f = () => 1;\nexport class K {\n s = "PAD";\n go(): void {}\n}\n', "1f 2K 4K.go"),
        ("go", "package main\n// F does.\nfunc F() {}\ntype T struct{ a int }\n", "1 2F 4T"),
        (
            "rust",
            '#[derive(X)]\nstruct S { a: u8 }\nimpl S {\n const A: &str = "PAD";\n fn new() {}\n}\n',
            "1S 3S 5S.new",
        ),
        ("cpp", "#ifndef X\nstatic int *find(int a) { return 0; }\nvoid A::b() {}\n#endif\n", "1 2find 3A::b 4"),
        ("python", "é = 'ü'\ndef broken(:\n", "1 2broken"),
    ],
)
def test_code_is_cut_along_definitions(language, text, expected):
    spans = definition_spans(text.replace("PAD", "x" * 900), language)
    assert " ".join(f"{span.line}{span.locator}" for span in spans) == expected
