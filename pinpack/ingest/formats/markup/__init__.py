"""What the formats of formatted text share, so that each writes the same thing in the same way.

- `inline`: struck-out, raised and lowered text, check boxes and comments.
- `list_labels`: the labels of numbered paragraphs, such as "7.1" or "(iv)".
- `equations`: MathML and Office's equations, on one line.
- `xml_parts`: the XML files inside an Office or EPUB archive, and the relationships between them.
- `drawing_text`: the paragraphs in the shapes of slides and workbooks.
- `page_layout`: the reading order of the text on a printed page.
- `odf_styles`: the styles of OpenDocument files.
"""
