"""Parses Markdown into the tree that `markdown` in style.typ renders. LaTeX formulas become SVG."""

from __future__ import annotations

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from common.errors import KitError

FONT_SIZE = 10.5
MARKDOWN_PARSER = MarkdownIt("js-default", {"html": False}).use(
    dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True
)


def parse_markdown(markdown: str) -> dict[str, Any]:
    return _convert_node(SyntaxTreeNode(MARKDOWN_PARSER.parse(markdown)))


def _convert_node(node: SyntaxTreeNode) -> dict[str, Any]:
    text = "" if node.children or not node.token else node.content
    children = [_convert_node(child) for child in node.children]
    fields = {"type": node.type, "text": text, "children": children}
    if node.type.startswith("math"):
        return fields | _render_formula(text, is_inline=node.type == "math_inline")
    return fields | {"attributes": {} if node.is_root else node.attrs}


def _render_formula(latex: str, is_inline: bool) -> dict[str, Any]:
    """Return a tree node with `latex` rendered as SVG.

    The node's `width` and its `depth` below the baseline are in typographic points.
    """
    import ziamath  # This import is slow, and most handouts have no formula.

    try:
        formula = ziamath.Latex(latex, size=FONT_SIZE, inline=is_inline)
        svg_element = formula.svgxml()
    except Exception as error:  # ziamath raises many exception types for invalid LaTeX.
        raise KitError(f"Cannot typeset the formula ${latex}$ ({error!r}).") from error
    for element in formula.element.iter():
        # ziamath renders an unknown LaTeX command as literal text, including the backslash.
        if "\\" in (element.text or "")[:-1]:
            raise KitError(f"Cannot typeset the formula ${latex}$: {element.text} is unknown.")
    _, top, width, height = map(float, svg_element.attrib["viewBox"].split())
    return {
        "type": "formula" if is_inline else "display_formula",
        "svg": formula.svg(),
        "width": width,
        "depth": top + height,
    }
