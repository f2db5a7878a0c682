"""Tests late penalties, extensions, submission times and second attempts."""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.gradebook.timeline import count_late_days
from autograder.lms.times import parse_time
from autograder.reports.review import ReviewReason
from autograder.web.student_requests import ArrangementRequest, SubmissionTimeRequest
from common.errors import KitError
from gailkit.sources.course import read_course
from tests.gradebook.conftest import read_review_items, read_review_reasons
from tests.support.students import write_files
from tests.term.conftest import make_answer, make_timed_files, read_feedback_score

OSLO = ZoneInfo("Europe/Oslo")
LATE_RULE = "[late]\npercent_per_day = 10\nmax_days = 3\n"
ON_TIME = "2026-03-27T23:59:40+01:00"
ONE_DAY_LATE = "2026-03-28T00:00+01:00"
TWO_DAYS_LATE = "2026-03-29T23:59+02:00"
TOO_LATE = "2026-04-20T12:00+02:00"
TIME_SPELLINGS = (
    "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:00", "%d.%m.%Y %H.%M", "%Y/%m/%d %I:%M %p",
    "%A, %d %B %Y, %I:%M %p", "%b %d, %Y %H:%M",
)  # fmt: skip


def set_arrangement(classroom, student, due="", adjustment=""):
    fields = {"due": due, "adjustment": adjustment, "note": "Migraine.", "person_index": 0}
    classroom.send_request(ArrangementRequest, result=classroom.get_result_id(student), **fields)


def test_penalty_counts_each_started_day_and_is_explained(classroom):
    classroom.write_course(LATE_RULE)
    times = {"ada": ON_TIME, "bo": ONE_DAY_LATE, "cy": TWO_DAYS_LATE, "di": TOO_LATE}
    classroom.run_grade({student: make_timed_files(118, time) for student, time in times.items()})
    assert classroom.export_scores() == {"ada": "118", "bo": "98", "cy": "78", "di": "0"}
    page = classroom.read_page("bo/feedback.html")
    assert read_feedback_score(page) == 98
    assert "1 day late, at 10% of 200 points a day" in page
    assert classroom.read_grades()["cy"]["late"] == "late: 2026-03-29 23:59 CEST"
    assert classroom.read_grades()["ada"]["late"] == "on time: 2026-03-27 23:59 CET"


def test_day_with_25_hours_is_one_day():
    due = datetime(2026, 10, 24, 23, 59, tzinfo=OSLO)
    assert count_late_days(datetime(2026, 10, 25, 23, 59, tzinfo=OSLO), due, 0) == 1


@pytest.mark.parametrize(
    ("tables", "second_points", "expected_score"),
    [
        ("", 150, "110"),
        ("", 120, "100"),
        ("", 60, "60"),
        ('[second_attempt]\nrule = "latest"', 60, "60"),
        ('[second_attempt]\nrule = "latest"', 150, "150"),
        ('[second_attempt]\nrule = "best"', 60, "100"),
        ('[second_attempt]\nrule = "best"\ndue = 2026-03-28', 150, "130"),
        ('[second_attempt]\nrule = "capped"\ncap = 120', 150, "120"),
        ('[second_attempt]\nrule = "capped"\ncap = 80', 150, "100"),
    ],
)
def test_second_attempt_follows_rule(classroom, tables, second_points, expected_score):
    classroom.write_course(LATE_RULE + tables)
    classroom.run_grade({"ada": make_timed_files(100, ON_TIME)})
    classroom.run_grade({"ada": make_timed_files(second_points, TWO_DAYS_LATE)})
    assert classroom.export_scores() == {"ada": expected_score}
    assert classroom.read_grades()["ada"]["late"].startswith("on time: 2026-03-27")


@pytest.mark.parametrize(
    ("tables", "uploads", "expected_score"),
    [
        ("", [(100, ON_TIME), (180, ONE_DAY_LATE), (200, TOO_LATE)], "160"),
        ('[second_attempt]\nrule = "capped"\ncap = 120', [(180, TOO_LATE)], "120"),
    ],
)
def test_upload_beyond_limit_counts_only_as_invited_resit(
    classroom, tables, uploads, expected_score
):
    classroom.write_course(LATE_RULE + tables)
    for points, time in uploads:
        classroom.run_grade({"ada": make_timed_files(points, time)})
    assert classroom.export_scores() == {"ada": expected_score}


@pytest.mark.parametrize("time", [ON_TIME, TOO_LATE])
def test_times_file_does_not_lift_cap_of_canvas_resit(classroom, time):
    classroom.write_course('[second_attempt]\nrule = "capped"\ncap = 120')
    for attachment_id, points in ((9001, 50), (9002, 180)):
        files = {f"ada_501_{attachment_id}_answers.md": make_answer(points)["answers.md"]}
        classroom.run_grade(write_files(classroom.directory / str(points), files), layout="canvas")
    times = classroom.write_csv("times.csv", ("student", "submitted"), ("501", time))
    assert classroom.export_scores(times=times) == {"501": "120"}


def test_score_waits_for_unmarked_first_attempt(classroom):
    classroom.write_course('[second_attempt]\nrule = "best"')
    classroom.run_grade({"ada": make_timed_files(100, ON_TIME)})
    classroom.run_grade({"ada": make_timed_files(60, TOO_LATE)})
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=60)
    row = classroom.run_export()["ada"]
    assert (row["score"], row["status"]) == ("", "review")
    assert read_review_reasons(classroom) == [ReviewReason.EARLIER_ATTEMPT]


def test_unknown_time_blocks_score_until_it_is_given(classroom):
    classroom.write_course(LATE_RULE)
    files = {
        "ada_501_9001_answers.md": make_answer(100)["answers.md"],
        "bo_LATE_502_9002_answers.md": make_answer(100)["answers.md"],
        "cy_LATE_503_9003_answers.md": make_answer(100)["answers.md"],
    }
    classroom.run_grade(write_files(classroom.directory / "canvas", files), layout="canvas")
    assert classroom.export_scores() == {"501": "100", "502": "", "503": ""}
    times = classroom.write_csv("times.csv", ("ID", "Submitted at"), ("502", ONE_DAY_LATE))
    assert classroom.export_scores(times=times) == {"501": "100", "502": "80", "503": ""}
    (item,) = read_review_items(classroom)
    assert [grade.identity.student for grade in item.untimed_submissions] == ["503"]
    classroom.send_request(SubmissionTimeRequest, attempts=[3])
    assert classroom.export_scores()["503"] == "100"


def test_moodle_worksheet_supplies_time_only_for_the_graded_files(classroom):
    classroom.write_course(LATE_RULE)
    files = {"Ada Lind_7_assignsubmission_file_/answers.md": make_answer(100)["answers.md"]}
    header = ("Identifier", "Full name", "Grade", "Maximum grade", "Last modified (submission)")

    def write_worksheet(time):
        return classroom.write_csv(
            "sheet.csv", header, ("Participant 7", "Ada Lind", "", 200, time)
        )

    classroom.run_grade(write_files(classroom.directory / "moodle", files), layout="moodle")
    resubmission_time = datetime.now(timezone.utc).isoformat()
    assert classroom.export_scores(gradebook=write_worksheet(resubmission_time)) == {"7": ""}
    worksheet = write_worksheet("Saturday, 28 March 2026, 9:15 AM")
    assert classroom.export_scores(gradebook=worksheet) == {"7": "80"}


def test_latest_entry_from_file_or_page_applies(classroom):
    classroom.write_course(LATE_RULE)
    classroom.run_grade({name: make_timed_files(100, TWO_DAYS_LATE) for name in ("ada", "bo")})
    header = ("student", "due", "adjustment", "note")
    rows = [("ada", "2026-03-28", "", "Migraine."), ("bo", "2026-03-29", "-5", "")]
    path = classroom.write_csv("extensions.csv", header, *rows)
    assert classroom.export_scores(extensions=path) == {"ada": "80", "bo": "95"}
    set_arrangement(classroom, "ada", due="2026-03-30", adjustment="2,5")
    assert classroom.export_scores() == {"ada": "102.5", "bo": "95"}
    classroom.write_csv("extensions.csv", header, rows[1][:2])
    assert classroom.export_scores() == {"ada": "102.5", "bo": "100"}
    path = classroom.write_csv("extensions (1).csv", header)
    assert classroom.export_scores(extensions=path) == {"ada": "102.5", "bo": "60"}
    assert "Migraine" not in classroom.read_page("ada/feedback.html")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("student", "due"), ("ada", "04/05/2026")], "day or the month first"),
        ([("student", "due"), ("ada", "30 March")], "four-digit year"),
        ([("student", "due"), ("ada", "2025-03-30")], "before the class's deadline"),
        ([("student", "due"), ("ada", "2026-03-30 12:00 EST")], "time zone EST"),
        ([("student", "days"), ("ada", "2")], "unknown header 'days'"),
        ([("student", "adjustment"), ("ada", "10%")], "expected a number"),
        ([("student", "adjustment"), ("ada", "1"), ("Ada Lind", "2")], "two different"),
        ([("student", "adjustment"), ("adda", "1")], "'adda' does not match"),
        ([("student", "adjustment"), ("", "1")], "names no student"),
    ],
)
def test_invalid_extensions_file_is_refused(classroom, rows, message):
    classroom.write_course(LATE_RULE)
    roster = classroom.write_csv("roster.csv", ("Username", "Full name"), ("ada", "Ada Lind"))
    classroom.run_grade({"ada": make_timed_files(100, ON_TIME)}, gradebook=roster)
    with pytest.raises(KitError, match=message):
        classroom.run_export(extensions=classroom.write_csv("extensions.csv", *rows))


def test_unusable_times_and_changed_scores_are_reported(classroom, capsys):
    classroom.write_course(LATE_RULE)
    classroom.run_grade({"ada": make_answer(100)})

    def export_with_time(time):
        times = classroom.write_csv("times.csv", ("student", "submitted"), ("ada", time))
        return classroom.export_scores(times=times)["ada"]

    assert export_with_time(ON_TIME) == "100"
    assert export_with_time(ONE_DAY_LATE) == "80"
    assert "Score from 100 to 80" in capsys.readouterr().out
    assert export_with_time(datetime.now(timezone.utc).isoformat()) == "80"
    assert "is after the import of the files" in capsys.readouterr().out
    with pytest.raises(KitError, match="in the future"):
        export_with_time("2099-03-28 10:00")


def test_next_years_course_file_does_not_change_scores(classroom):
    classroom.write_course(LATE_RULE)
    download = classroom.run_grade({"ada": make_timed_files(100, ONE_DAY_LATE)})
    classroom.write_course(due="2027-03-26 23:59")
    classroom.run_grade(download)
    assert classroom.export_scores() == {"ada": "80"}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[late]\npercent_per_day = 0.1", "such as 10"),
        ("[late]\npercent_per_days = 10", "unknown key 'late.percent_per_days'"),
        ("[late]\npass_mark = 10", "must be above the line"),
        ('[second_attempt]\nrule = "capped"', "needs a cap"),
        ('[second_attempt]\nrule = "best"\ncap = 10', 'must be "capped"'),
        ('[second_attempt]\nrule = "best"\ndue = 2026-01-01', "before the assignment's"),
    ],
)
def test_invalid_rule_is_refused(classroom, tables, message):
    classroom.write_course(tables)
    with pytest.raises(KitError, match=message):
        read_course(None)


@given(
    time=st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1)),
    spelling=st.sampled_from(TIME_SPELLINGS),
    offset_hours=st.integers(-11, 12),
)
def test_parse_time_reads_each_spelling(time, spelling, offset_hours):
    time = time.replace(second=0, microsecond=0, fold=0)
    assert parse_time(f"{time:{spelling}}", OSLO, is_deadline=False) == time.replace(tzinfo=OSLO)
    text = f"{time:%Y-%m-%d %H:%M} UTC{offset_hours:+d}"
    instant = time.replace(tzinfo=timezone(timedelta(hours=offset_hours)))
    assert parse_time(text, OSLO, is_deadline=False).timestamp() == instant.timestamp()


@given(st.text("0123456789-/.:+ TZAPMar", max_size=20))
def test_parse_time_returns_aware_time_or_raises_kit_error(text):
    try:
        assert parse_time(f"2027{text}", OSLO, is_deadline=True).tzinfo is OSLO
    except KitError as error:
        assert "Write" in str(error)
