"""Extracts the text of a Word, OpenDocument or RTF file."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator

from common.errors import KitError

MAX_XML_BYTES = 50 * 2**20


def extract_document_text(name: str, data: bytes) -> str:
    """Return the text of the file `name`, with one line for each paragraph or table row."""
    try:
        if not data.startswith(b"PK"):
            return _extract_rtf_text(data)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        added_bytes = sum(sizes.values()) - len(data)
        if added_bytes > MAX_XML_BYTES:
            raise ValueError(f"Unpacking adds {added_bytes} bytes; the limit is {MAX_XML_BYTES}.")
        iter_lines = _iter_docx_lines if "word/document.xml" in sizes else _iter_odt_lines
        return "\n".join(iter_lines(data))
    except Exception as error:  # A corrupt file can raise almost any exception type.
        raise KitError(f"{name} cannot be read as a document; save it again.") from error


def _extract_rtf_text(data: bytes) -> str:
    from striprtf.striprtf import rtf_to_text

    text: str = rtf_to_text(data.decode("cp1252", errors="replace"), errors="replace")
    # RTF escapes are UTF-16 code units, so surrogate pairs must be joined.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _iter_docx_lines(data: bytes) -> Iterator[str]:
    import docx

    for block in docx.Document(io.BytesIO(data)).iter_inner_content():
        if isinstance(block, docx.table.Table):
            yield from (" | ".join(cell.text for cell in row.cells) for row in block.rows)
        else:
            yield block.text


def _iter_odt_lines(data: bytes) -> Iterator[str]:
    import odfdo

    block_xpath = "(.//text:h | .//text:p | .//table:table-row)[not(ancestor::table:table-row)]"
    for block in odfdo.Document(io.BytesIO(data)).body.get_elements(block_xpath):
        is_row = block.tag == "table:table-row"
        yield " | ".join(block.inner_text.splitlines()) if is_row else block.inner_text
