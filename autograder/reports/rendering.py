"""Renders Markdown, formulas and code as HTML that runs no script and loads no remote resource."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

MAX_FORMULA_LENGTH = 4000
MAX_HIGHLIGHT_LENGTH = 100_000
MIN_OVERLAP_WORDS = 3
MACRO_PATTERN = re.compile(r"\\(def|(re)?new(command|environment))")
"""Matches a macro definition, whose expansion may not terminate."""
BRACKET_MATH_PATTERN = re.compile(
    rf"\\\((.{{1,{MAX_FORMULA_LENGTH}}}?)\\\)|\\\[(.{{1,{MAX_FORMULA_LENGTH}}}?)\\\]", re.S
)
MULTIPLICATION_PATTERN = re.compile(r"(?<=[\w)\]])(?<![ (]\*\w)\*(?=[\w(\[])")
"""Matches the asterisk in 2*x, but not the one that ends the emphasis in *V*(s)."""
MATH_TAGS = """
    math mrow mi mn mo ms mtext mspace mfrac msqrt mroot mstyle mpadded mphantom menclose
    msub msup msubsup munder mover munderover mtable mtr mtd
""".split()
MATH_ATTRIBUTES = """
    display displaystyle scriptlevel mathvariant stretchy fence form separator largeop movablelimits
    accent linethickness lspace rspace minsize maxsize width columnalign notation
""".split()
CODE_STYLE = Markup(HtmlFormatter(style="friendly", nobackground=True).get_style_defs("pre"))
ImageResolver = Callable[[str], str | None]
"""Maps an image link to the URL that displays it, or to `None` if the image was not submitted."""


def render_markdown(text: str, resolve_image: ImageResolver = lambda _: None) -> Markup:
    return Markup(_get_markdown_parser().render(text, {"resolve_image": resolve_image}))


def render_inline_markdown(text: str) -> Markup:
    """Render `text` without an enclosing `<p>`, and without images."""
    return Markup(_get_markdown_parser().renderInline(text, {"resolve_image": lambda _: None}))


def render_code(text: str) -> Markup:
    return Markup(f"<pre>{_highlight_python(text)}</pre>")


def highlight_overlap(text: str, other_text: str) -> Markup:
    """Return `text` as HTML, with `<mark>` around each word sequence shared with `other_text`.

    A highlighted sequence has at least `MIN_OVERLAP_WORDS` words.
    """
    words = text.split()
    matcher = SequenceMatcher(
        None, _normalize_words(text), _normalize_words(other_text), autojunk=False
    )
    fragments: list[str] = []
    next_index = 0
    for start, _, length in matcher.get_matching_blocks():
        if length >= MIN_OVERLAP_WORDS:
            fragments += words[next_index:start]
            next_index = start + length
            fragments.append(Markup("<mark>{}</mark>").format(" ".join(words[start:next_index])))
    return Markup(" ").join([*fragments, *words[next_index:]])


def _normalize_words(text: str) -> list[str]:
    return [re.sub(r"\W", "", word.casefold()) for word in text.split()]


@functools.cache
def _get_markdown_parser() -> MarkdownIt:
    """Return a parser that escapes HTML. It keeps line breaks, since answers may be plain text."""
    options = {"html": False, "breaks": True, "highlight": lambda text, *_: _highlight_python(text)}
    parser = MarkdownIt("js-default", options)
    parser.use(dollarmath_plugin, allow_labels=False, allow_digits=False, double_inline=True)
    parser.use(amsmath_plugin)
    parser.disable("code")  # an indented line is more often prose or a formula than code
    parser.inline.ruler.before("escape", "bracket_math", _parse_bracket_math)
    parser.inline.ruler.before("emphasis", "multiplication", _parse_multiplication)
    for token_type in ("math_inline", "math_inline_double", "math_block", "amsmath"):
        parser.add_render_rule(token_type, _render_formula)
    parser.add_render_rule("image", _render_image)
    return parser


def _parse_bracket_math(state: StateInline, silent: bool) -> bool:
    """Parse a formula in LaTeX's delimiters, which Markdown would read as escaped brackets."""
    if not (match := BRACKET_MATH_PATTERN.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        token = state.push("math_inline" if match[1] else "math_inline_double", "math", 0)
        token.content = match[1] or match[2]
    state.pos = match.end()
    return True


def _parse_multiplication(state: StateInline, silent: bool) -> bool:
    """Parse the asterisk in `2*x` as text, so that it does not start an emphasis."""
    if not MULTIPLICATION_PATTERN.match(state.src, state.pos, state.posMax):
        return False
    if not silent:
        state.pending += "*"
    state.pos += 1
    return True


def _render_formula(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    token = tokens[index]
    return _convert_to_mathml(token.content, is_block=token.type != "math_inline")


def _render_image(
    _renderer: Any, tokens: Sequence[Token], index: int, _options: Any, env: Any
) -> str:
    token = tokens[index]
    if url := env["resolve_image"](str(token.attrs["src"])):
        return f'<img src="{escape(url)}" alt="{escape(token.content)}">'
    return f"[{escape(token.content or 'An image')}]"


def _convert_to_mathml(latex: str, is_block: bool) -> str:
    """Return sanitized MathML, or the escaped source if `latex` cannot be converted."""
    from latex2mathml.converter import convert

    fallback_html = f"<code>{escape(latex)}</code>"
    if len(latex) > MAX_FORMULA_LENGTH or MACRO_PATTERN.search(latex):
        return fallback_html
    latex = re.sub(r"\\(begin|end)\{equation\*?\}", "", latex).replace("{aligned}", "{align*}")
    try:
        mathml = convert(latex, display="block" if is_block else "inline")
    except Exception:  # the converter's errors share no base class
        return fallback_html
    # The converter does not escape markup inside \text{...}.
    return nh3.clean(mathml, tags=set(MATH_TAGS), attributes={"*": set(MATH_ATTRIBUTES)})


def _highlight_python(text: str) -> str:
    if len(text) > MAX_HIGHLIGHT_LENGTH:
        return str(escape(text))
    return str(highlight(text, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True)))
