"""Tests the parsers for line numbers, written answers, documents and notebook options."""

import base64
import io
import json
from contextlib import suppress

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.submission.documents import extract_document_text
from autograder.submission.line_numbers import parse_line_numbers
from autograder.submission.parsed_submission import parse_submission
from common.errors import KitError
from common.notebooks import split_options
from gailkit.release.templates import adapt_prompt_to_notebook
from tests.support.students import fill_answers, fill_notebook
from tests.support.untidy.file_mutations import to_docx, to_odt, to_rtf

LABELS = [f"G{number}" for number in range(1, 13)]
LINE_RANGES = st.builds(
    lambda first, length: (first, first + length), st.integers(1, 300), st.integers(0, 9)
)
ROW_TEMPLATES = [
    "- {}: {}",
    "_{}_: _{}_",
    "{} {}",
    "| {} | {} |",
    "**{}**: `{}`",
    "{}. {}.",
    "{} = ({})",
]
SPACES = [" ", "\xa0", "\u202f", "\u2009", "\t", " \u200b"]


def parse_answer_texts(bundle, file_name, data):
    """Return the text of each written answer in the file contents `data`, keyed by task name."""
    answers = parse_submission({file_name: data}, bundle.outline).answers
    return {task: passages[file_name].text for task, passages in answers.items()}


@pytest.fixture(scope="module")
def valid_files(bundle):
    """The contents of one valid file of each format, keyed by file suffix."""
    magics = b"%%bash\n!ls \\\n  a\nif x:\n  y = !ls\n"
    return {
        "docx": to_docx("Task 3\nMine."),
        "odt": to_odt("Task 3\nMine."),
        "ipynb": json.dumps(fill_notebook(bundle.files["gail.ipynb"])).encode(),
        "py": magics + bundle.files["run_gail.py"],
    }


@given(
    expected=st.dictionaries(
        st.sampled_from(LABELS), st.lists(LINE_RANGES, min_size=1, max_size=3)
    ),
    row_template=st.sampled_from(ROW_TEMPLATES),
    prefix=st.sampled_from(["", "L", "l. ", "line ", "Lines ", "run_gail.py:", "#"]),
    dash=st.sampled_from(["-", "\u2013", " \u2014 ", " to ", "..", "-L"]),
    separator=st.sampled_from([", ", ",", " and ", "; ", " "]),
)
def test_line_number_parser_accepts_common_formats(expected, row_template, prefix, dash, separator):
    def format_range(first, last):
        return f"{prefix}{first}{dash}{last}" if last > first else f"{prefix}{first}"

    rows = []
    for label, ranges in expected.items():
        range_list = separator.join(format_range(first, last) for first, last in ranges)
        rows.append(row_template.format(label.lower(), range_list))
    assert parse_line_numbers("\n".join(rows), LABELS) == expected


@pytest.mark.parametrize(
    "text",
    [
        "G1: 12 (if i % M == 0)",
        "G1 (step 1): line 12",
        "G1: in train, 12, the loop",
        "G1: (line 12)",
        "## Task 1, 2nd try\nG1: 12",
    ],
)
def test_line_number_parser_ignores_comments(text):
    assert parse_line_numbers(text, LABELS) == {"G1": [(12, 12)]}


def test_line_number_parser_reads_lines_in_parentheses():
    ranges = parse_line_numbers("1. G7: 176 (and line 177)", LABELS)
    assert ranges == {"G7": [(176, 176), (177, 177)]}


@pytest.mark.parametrize(
    "text",
    [
        "1. 12",
        "G1: 14-12",
        "G1: 12\nG1: 13",
        "G1-G3: 12",
        "G1: 12 for 16 copies",
        "G1: 1.5",
        "G1: for 8 epochs (line 12)",
        "12: G1",
    ],
)
def test_line_number_parser_rejects_ambiguous_text(text):
    with pytest.raises(KitError):
        parse_line_numbers(text, LABELS)


@given(text=st.text("G1290 -,:.()Lline\n", max_size=60))
def test_line_number_parser_returns_valid_ranges_or_raises(text):
    try:
        ranges_by_label = parse_line_numbers(text, LABELS)
    except KitError:
        return
    for ranges in ranges_by_label.values():
        assert all(1 <= first <= last for first, last in ranges)


def test_unedited_release_has_no_answers(bundle):
    submission = parse_submission(bundle.files, bundle.outline)
    assert not submission.candidates
    assert not submission.answers
    assert not submission.unparsed_files
    assert not submission.parsed_files


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    heading=st.sampled_from(["## Task", "# TASK", "**Task", "Task", "###Task"]),
    prose=st.sampled_from(
        ["Bjørn", "Task 3 asks more.", "### Part 1\n\n> a quote", "<!-- hid -->"]
    ),
)
def test_prose_parser_accepts_any_encoding_and_heading(bundle, encoding, newline, heading, prose):
    template = bundle.files["answers.md"].decode().replace("\u2212", "-")
    text = fill_answers(template, prose=prose).replace("## Task", heading).replace("\n", newline)
    answer_texts = parse_answer_texts(bundle, "answers.md", text.encode(encoding))
    for task in ("explain_targets", "guided_cost_learning", "why_imitate"):
        assert answer_texts[task] == prose


@pytest.mark.parametrize("heading", ["**Question 3:**", "## Question 3", "### Task 3", "Task 4:"])
@pytest.mark.parametrize("file_name", ["answers.md", "gail.ipynb"])
def test_nested_heading_does_not_split_answer(bundle, file_name, heading):
    text = f"First.\n\n{heading}\n\nSecond."
    escaped_text = json.dumps(text)[1:-1] if file_name.endswith(".ipynb") else text
    data = bundle.files[file_name].replace(b"YOUR ANSWER HERE", escaped_text.encode(), 1)
    assert parse_answer_texts(bundle, file_name, data) == {"explain_targets": text}


@pytest.mark.parametrize("heading", ["2d)", "**2d)**", "Oppgave 2d", "Exercise 2d:"])
def test_custom_heading_starts_answer(bundle, heading):
    text = f"Task 1\nG1: 7\n\n{heading}\nMy answer.\n2) A second point.\n3) A third."
    answer_texts = parse_answer_texts(bundle, "report.txt", text.encode())
    assert answer_texts["line_numbers"] == "G1: 7"
    assert answer_texts["explain_targets"].endswith("3) A third.")


@given(spaces=st.lists(st.sampled_from(SPACES), min_size=3, max_size=3))
def test_heading_with_unicode_spaces_starts_answer(bundle, spaces):
    text = "## Task 3\n\nThree.\n\n##{}Task{}4:{}Why imitate? (10 points)\n\nFour.".format(*spaces)
    answer_texts = parse_answer_texts(bundle, "answers.md", text.encode())
    assert answer_texts == {"guided_cost_learning": "Three.", "why_imitate": "Four."}


@given(
    image=st.binary(min_size=1, max_size=40),
    link_template=st.sampled_from(["![a]({})", "<img src='{}'>", "![][1]"]),
)
def test_inline_image_is_extracted_unchanged(bundle, image, link_template):
    data_uri = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    text = f"## Task 3\n{link_template.format(data_uri)}\n## Task 4\nMore.\n\n[1]: <{data_uri}>"
    submission = parse_submission({"a.md": text.encode()}, bundle.outline)
    answer = submission.answers["guided_cost_learning"]["a.md"]
    (image_name,) = submission.resolve_image_links("a.md", answer.text).values()
    assert submission.embedded_images[image_name] == image


def test_missing_image_is_reported(bundle):
    text = b"## Task 3\n![](C:\\me\\Here.png) ![](figs/gone.png) ![](https://example.org/a.png)"
    submission = parse_submission({"a.md": text, "here.png": b"\x89PNG"}, bundle.outline)
    assert submission.missing_images == ["a.md shows figs/gone.png, which is not among the files."]


@given(
    convert=st.sampled_from([to_docx, to_odt, to_rtf]),
    lines=st.lists(
        st.from_regex(r"[a-zøπ{}<&\\_*]+( [a-z]+)?", fullmatch=True), min_size=1, max_size=3
    ),
)
def test_document_extraction_preserves_paragraphs(convert, lines):
    text = extract_document_text("a", convert("\n".join(lines)))
    assert text.strip().split("\n") == lines


def test_docx_table_is_extracted_by_row():
    document = docx.Document()
    for row, label in zip(document.add_table(2, 2).rows, LABELS, strict=False):
        row.cells[0].text = label
        row.cells[1].text = "12"
    buffer = io.BytesIO()
    document.save(buffer)
    ranges = parse_line_numbers(extract_document_text("a", buffer.getvalue()), LABELS)
    assert ranges == {"G1": [(12, 12)], "G2": [(12, 12)]}


@given(
    suffix=st.sampled_from(["docx", "odt", "ipynb", "py"]),
    offset=st.integers(0, 10**6),
    replacement=st.binary(max_size=9),
)
def test_corrupt_file_is_parsed_or_listed_as_unparsed(
    bundle, valid_files, suffix, offset, replacement
):
    data = valid_files[suffix]
    offset %= len(data)
    corrupt_data = data[:offset] + replacement + data[offset + 5 :]
    submission = parse_submission({f"a.{suffix}": corrupt_data}, bundle.outline)
    assert submission.parsed_files or submission.unparsed_files


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            r"--out C:\Users\O'Brien\runs --seed 1",
            ["--out", r"C:\Users\O'Brien\runs", "--seed", "1"],
        ),
        (r'--out "C:\My runs\"', ["--out", "C:\\My runs\\"]),
        ("--out 'Ada's runs'\n--env='a b'", ["--out", "Ada's runs", "--env=a b"]),
    ],
)
def test_split_options_keeps_backslashes_and_apostrophes(options, expected):
    assert split_options(options) == expected


@given(options=st.text("a\\'\" -=\t", max_size=12))
def test_split_options_preserves_letters(options):
    with suppress(KitError):
        assert "".join(split_options(options)).count("a") == options.count("a")


def test_split_options_rejects_unescaped_backslash():
    with pytest.raises(KitError, match="backslash"):
        split_options("--out C:\new\tests")


def test_notebook_prompt_converts_commands_to_train_calls():
    commands = "Run `python3 run_a.py --pairs 10` or `python3 run_a.py`."
    expected = 'Run `train(run_a, "--pairs 10")` or `train(run_a)`.'
    assert adapt_prompt_to_notebook(commands, "run_a") == expected
    assert '`train(run_a, "--codes 1")`' in adapt_prompt_to_notebook("Try `--codes 1`.", "run_a")
