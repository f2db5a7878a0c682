"""Tests that rendering preserves students' text, and never emits that text as raw HTML."""

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from autograder.reports.rendering import MATH_ATTRIBUTES, MATH_TAGS, render_markdown
from autograder.web.display import render_diff
from autograder.web.preview import NO_PREVIEW_MESSAGE, render_file
from tests.support.students import REWARD, make_submission

MARKDOWN_TAGS = "p br a em strong s code pre span ul ol li h1 h2 h3 h4 h5 h6 blockquote hr".split()
FRAGMENTS = [
    *r"$ $$ \( \) \[ \] \text{ \href{ \style{ \color{ { }".split(),
    *("<script>", "<img src=x onerror=f()>", "</math>", '"', "&lt;", "javascript:f()", "\n", " "),
    *("[a](", "![a](", ")", "```", "`", "*", "x", r"\begin{align}", r"\end{align}", "http://a.b"),
]
PARAGRAPH_STRATEGY = st.lists(st.sampled_from(FRAGMENTS), max_size=9).map("".join)
DIFF_TEXT_STRATEGY = st.lists(st.sampled_from(["a", "b", "<i>", "\nc"])).map(" ".join)


@given(st.lists(PARAGRAPH_STRATEGY, max_size=20))
def test_render_markdown_emits_only_allowed_markup(paragraphs):
    text = "\n\n".join(f"{paragraph}\n\n$\\text{{{paragraph}}}$" for paragraph in paragraphs)
    for tag in BeautifulSoup(render_markdown(text), "html.parser").find_all():
        assert tag.name in [*MARKDOWN_TAGS, *MATH_TAGS]
        assert tag.attrs.keys() <= {"href", "title", "class", "start", *MATH_ATTRIBUTES}
        assert not tag.get("href", "").startswith("javascript")


@pytest.mark.parametrize(
    "text",
    [
        r"so $\frac{a}{b}$.",
        "$$\n\\frac{a}{b}\n$$",
        r"so \(\frac{a}{b}\) and \[ x \]",
        "\\begin{align}x &= \\frac{a}{b} \\\\ y &= 1\\end{align}",
        "$$\\begin{aligned}x &= \\frac{a}{b}\\end{aligned}$$",
    ],
)
def test_render_markdown_converts_formula_to_mathml(text):
    html = render_markdown(text)
    assert "<mfrac>" in html
    assert "&amp;" not in html


@pytest.mark.parametrize("text", ["2*x + 3*y", "E_pi + E_e", "$5 and $6", "a < b > c"])
def test_render_markdown_preserves_plain_text(text):
    assert BeautifulSoup(render_markdown(text), "html.parser").get_text().strip() == text


def test_render_markdown_shows_source_of_unconvertible_formula():
    assert r"<code>\def\a{\a\a}\a</code>" in render_markdown(r"$\def\a{\a\a}\a$")
    assert "<code>x^</code>" in render_markdown("$x^$")


@given(DIFF_TEXT_STRATEGY, DIFF_TEXT_STRATEGY)
def test_render_diff_contains_both_texts(old_text, new_text):
    for removed_tag_name, expected_text in (("ins", old_text), ("del", new_text)):
        document = BeautifulSoup(f"<pre>{render_diff(old_text, new_text)}</pre>", "html.parser")
        for tag in document.find_all(removed_tag_name):
            tag.decompose()
        assert document.get_text().split() == expected_text.split()


def test_render_file_omits_released_code(bundle):
    script = make_submission(bundle, **{REWARD: "return my_idea"})["run_gail.py"]
    html = render_file("run_gail.py", script, bundle.outline)
    assert "my_idea" in html
    assert "dataclass" not in html


def test_render_file_has_no_preview_for_truncated_pdf(bundle):
    assert render_file("report.pdf", b"%PDF-1.7 cut off", bundle.outline) == NO_PREVIEW_MESSAGE
