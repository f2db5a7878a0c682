"""Tests the parsing and validation of `course.toml`."""

from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import KitError
from gailkit.sources.course import read_course
from gailkit.sources.plan import ReleasePlan
from gailkit.sources.tree import SourceTree

OSLO_TIME_ZONE = 'time_zone = "europe/oslo"'


@pytest.fixture(scope="module")
def course_path(tmp_path_factory):
    return tmp_path_factory.mktemp("course") / "course.toml"


def parse_course(path, text, encoding="utf-8"):
    """Write `text` to `path`, and return the course after validating it against the kit's labs."""
    path.write_bytes(text.encode(encoding))
    return ReleasePlan(read_course(path), SourceTree()).course


@pytest.mark.parametrize(
    "due", ["2027-07-01 23:59:59", '"2027-07-01T23:59:59"', "2027-07-01", "2027-07-01T21:59:59Z"]
)
def test_deadline_uses_course_time_zone(course_path, due):
    course = parse_course(course_path, f"due = {due}\n{OSLO_TIME_ZONE}")
    assert course.due == datetime(2027, 7, 1, 21, 59, 59, tzinfo=timezone.utc)


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    points=st.floats(0, 100),
)
def test_read_course_accepts_any_encoding_and_line_ending(course_path, encoding, newline, points):
    lines = [
        'name = "Læring"',
        f"due = 2027-03-01 23:59\n{OSLO_TIME_ZONE}",
        "[points]",
        f"why_imitate = {points}",
    ]
    course = parse_course(course_path, newline.join(lines), encoding)
    assert course.name == "Læring"
    assert course.due.hour == 23
    assert course.points == {"why_imitate": points}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('[tasks.why_imitate]\nanswer = ""', "why_imitate.answer.*at least 1 character"),
        ("pas_mark = 5", "unknown key 'pas_mark'. Did you mean 'pass_mark'"),
        ("[points]\nwhy_imitat = 1", "'why_imitat'.*Did you mean 'why_imitate'"),
        ("[points]\npass_mark = 1", r"'pass_mark'.*above the line \[points\]"),
        ("[points]\nwhy_imitate = -1", "points.why_imitate"),
        ("[points]\nwhy_imitate = 1,5", "line 2.*decimal"),
        ('solved = ["reward"]', "'reward' is not a known exercise"),
        ('solved = ["imitation_reward"]\npoints.imitation_reward = 3', "cannot carry points.* 3"),
        ('labs = ["gial"]', "Did you mean 'gail'"),
        ("due = 2027-03-01 23:59", "needs a time zone"),
        (f'due = "01/03/2027"\n{OSLO_TIME_ZONE}', "year first.*01/03/2027"),
        ('time_zone = "Oslo"', "'Oslo' is not a time zone"),
        ("pass_mark = 101", "101.*above the 100 points"),
        ("format = 2", "format"),
    ],
)
def test_course_validation_names_invalid_setting(course_path, text, expected_message):
    with pytest.raises(KitError, match=expected_message):
        parse_course(course_path, text)
