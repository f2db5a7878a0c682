"""Reads a PDF from standard input, and prints JSON: its page count and base64 page images."""

import base64
import io
import json
import sys

import pypdfium2

MAX_PAGES = 40
MAX_SIDE_PIXELS = 1600


def main() -> None:
    document = pypdfium2.PdfDocument(sys.stdin.buffer.read())
    encoded_pages = []
    for page_index in range(min(len(document), MAX_PAGES)):
        page = document[page_index]
        image = page.render(scale=MAX_SIDE_PIXELS / max(page.get_size())).to_pil()
        buffer = io.BytesIO()
        image.convert("RGB").save(buffer, "JPEG", quality=85)
        encoded_pages.append(base64.b64encode(buffer.getvalue()).decode())
    print(json.dumps([len(document), encoded_pages]))


if __name__ == "__main__":
    main()
