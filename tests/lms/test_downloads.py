"""Tests that each file of a download, in every layout, is unpacked and assigned to its student."""

import io
import stat
import zipfile
from datetime import datetime
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.labs.gail.catalogue import SWAPPED
from autograder.lms import unpacking
from autograder.lms.unpacking import unpack_entries
from autograder.storage.archives import build_zip
from autograder.submission.parsed_submission import parse_submission
from common.errors import KitError
from tests.lms.conftest import create_entry, get_latest_path, parse_download_files
from tests.support.students import TARGETS, make_submission, write_files

PATH_TEMPLATES = {
    "canvas": "{name}_{student}_{attachment_id}_{file}",
    "moodle": "{name}_{student}_assignsubmission_file/{file}",
    "flat moodle": "{name}_{student}_assignsubmission_file_{file}",
    "blackboard": "Lab_1_{student}_attempt_2027-03-01-12-00-00_{file}",
    "folders": "class/{student}/{file}",
    "nbgrader": "submitted/{student}/gail/{file}",
}


class SubmissionCase(NamedTuple):
    """The files of one submission, and the expected cells of its row in `grades.csv`."""

    files: dict[str, bytes]
    targets_points: str = ""
    status: str = "review"


def build_zip_with_symlink(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        link = zipfile.ZipInfo(name)
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "../solutions/run_gail.py")
    return buffer.getvalue()


def wrap_in_zips(data, depth):
    for _ in range(depth):
        data = build_zip({"again.zip": data})
    return data


def unpack_archive(data):
    return unpack_entries([create_entry("a.zip", data)])


@pytest.fixture(scope="module")
def correct_archive(bundle):
    return build_zip(make_submission(bundle))


@pytest.fixture(scope="module")
def submission_cases(bundle, correct_archive):
    """The `SubmissionCase` of each student, keyed by student id."""
    correct_files = make_submission(bundle)
    incorrect_files = make_submission(bundle, **{TARGETS: SWAPPED})
    correct_script = correct_files["run_gail.py"]
    incorrect_script = incorrect_files["run_gail.py"]
    released_script = bundle.files["run_gail.py"]
    generated_files = {
        "__MACOSX/._run_gail.py": b"\0\5",
        ".ipynb_checkpoints/run_gail-checkpoint.py": incorrect_script,
        "env/pyvenv.cfg": b"",
        "env/bin/run_gail.py": incorrect_script,
        **{f"env/lib/{index}.py": b"" for index in range(2000)},
    }
    project_files = bundle.files | correct_files | generated_files
    project_archive = build_zip({f"my lab/{name}": data for name, data in project_files.items()})
    renamed_script_files = {"run_gail (1).py": correct_script, "run_gail.py": released_script}
    return {
        "101": SubmissionCase(correct_files, "8", "pending"),
        "102": SubmissionCase(incorrect_files, "0", "pending"),
        "103": SubmissionCase(renamed_script_files, "8", "pending"),
        "104": SubmissionCase({"SUBMISSION.ZIP": wrap_in_zips(correct_archive, 2)}, "8", "pending"),
        "105": SubmissionCase({"everything.zip": project_archive}, "8", "pending"),
        "106": SubmissionCase({"report.pdf": b"%PDF-1.7"}, "", "pending"),
        "107": SubmissionCase({"run_gail.py": correct_script, "run_gail_old.py": incorrect_script}),
        "108": SubmissionCase({"out.zip": build_zip({"../../run_gail.py": correct_script})}),
        "109": SubmissionCase({"link.zip": build_zip_with_symlink("run_gail.py")}),
        "110": SubmissionCase({"deep.zip": wrap_in_zips(correct_archive, 5)}),
        "111": SubmissionCase({"cut off.zip": correct_archive[:-40]}),
    }


def build_download(layout, cases):
    """Return a zip of `cases` in `layout`. All students have the same name."""
    name = "Ås, Bjørn" if "moodle" in layout else "åsbjørn"
    download_files = {}
    for student, case in cases.items():
        files = dict(case.files)
        if layout == "nbgrader":
            files["timestamp.txt"] = b"2027-03-01 12:00:00.0 UTC"
        for attachment_id, (file, data) in enumerate(files.items(), start=9000):
            path = PATH_TEMPLATES[layout].format(
                name=name, student=student, attachment_id=attachment_id, file=file
            )
            download_files[path] = data
    return build_zip(download_files)


@pytest.mark.parametrize("layout", PATH_TEMPLATES)
@pytest.mark.slow
def test_grade_command_assigns_submissions_in_every_layout(
    classroom, submission_cases, layout, capfd
):
    download_bytes = build_download(layout, submission_cases)
    download_path = classroom.directory / "download.zip"
    download_path.write_bytes(download_bytes)

    classroom.run_grade(download_path, layout="auto", curves=False)

    assert capfd.readouterr().err == ""
    actual = {
        student: (row[TARGETS], row["status"]) for student, row in classroom.read_grades().items()
    }
    expected = {
        student: (case.targets_points, case.status) for student, case in submission_cases.items()
    }
    assert actual == expected
    assert download_path.read_bytes() == download_bytes
    if layout != "blackboard":  # Blackboard's files get the time of their attempt as a prefix.
        assert (classroom.output_directory / "106/files/report.pdf").exists()


@pytest.mark.slow
def test_grade_command_does_not_follow_symlink(classroom, bundle):
    class_directory = classroom.directory / "class"
    write_files(class_directory / "ada", make_submission(bundle))
    (class_directory / "bo").mkdir()
    (class_directory / "bo/run_gail.py").symlink_to(class_directory / "ada/run_gail.py")
    classroom.output_directory = class_directory / "out"
    classroom.run_grade(class_directory, layout="auto", curves=False)
    points = [(student, row[TARGETS]) for student, row in classroom.read_grades().items()]
    assert points == [("ada", "8"), ("bo", "")]


def test_canvas_parses_late_anonymous_and_resubmitted_files():
    paths = [
        "li_wei_LATE_7_90_run_gail-1.py",
        "li_wei_LATE_7_80_run_gail.py",
        "LATE_anon_x9Qz1_5_1_2_a.py",
        "ng_8_text.html",
        "notes.txt",
    ]
    download = parse_download_files(paths)
    identities = {
        student: (submission.identity.name, submission.identity.marked_late)
        for student, submission in download.submissions.items()
    }
    assert identities == {"7": ("li_wei", True), "x9Qz1": ("", True), "8": ("ng", False)}
    recency = unpack_entries(download.submissions["7"].entries).recency
    assert recency == {"run_gail.py": 0, "run_gail-1.py": 1}
    assert download.unassigned == ["notes.txt"]


def test_blackboard_parses_attempts_and_usernames_with_underscores():
    files = {
        "Lab_1_s_ada_attempt_2027-03-02-09-00-00.txt": "Navn: Ada Ås (s_ada)\r\n".encode(),
        "Lab_1_s_ada_attempt_2027-03-02-09-00-00_run_gail.py": b"",
        "Lab_1_s_ada_attempt_2027-03-01-09-00-00_run_gail.py": b"",
        "Lab_1_s_bo_attempt_2027-03-01-09-00-00_run_gail.py": b"",
    }
    download = parse_download_files(files)
    assert list(download.submissions) == ["s_ada", "s_bo"]
    submission = download.submissions["s_ada"]
    assert submission.identity.name == "Ada Ås"
    assert submission.identity.submitted == datetime(2027, 3, 2, 9)
    assert get_latest_path(submission) == "2027-03-02-09-00-00/run_gail.py"


@pytest.mark.parametrize(
    ("field_text", "expected_contents"),
    [
        ("Task 4: Demos are cheap.", [b"Task 4: Demos are cheap."]),
        ("There is no student submission text data for this assignment.", []),
    ],
    ids=["answer", "empty"],
)
def test_blackboard_extracts_submission_field_from_receipt(field_text, expected_contents):
    receipt = (
        "Name: Robert (Bo) Ek (bo_ek)\r\nCurrent Grade: Needs Grading\r\n\r\n"
        f"Submission Field:\r\n{field_text}\r\n\r\n"
        "Comments:\r\nThere are no student comments for this assignment.\r\n\r\n"
        "Files:\r\n\tOriginal filename: a.zip\r\n"
    )
    download = parse_download_files({"Lab_bo_ek_attempt_2027-03-02-09-00-00.txt": receipt.encode()})
    submission = download.submissions["bo_ek"]
    assert submission.identity.name == "Robert (Bo) Ek"
    assert list(unpack_entries(submission.entries).files.values()) == expected_contents


@given(
    layout=st.sampled_from(["canvas", "moodle", "flat moodle"]),
    name=st.from_regex(r"[a-zøé][a-zøé_]{0,6}[a-z]", fullmatch=True),
    user_id=st.integers(1, 10**9),
    file=st.from_regex(r"[a-z0-9_ ()-]{0,12}[a-z]\.py", fullmatch=True),
)
def test_parse_download_recovers_name_id_and_file_name(layout, name, user_id, file):
    path = PATH_TEMPLATES[layout].format(name=name, student=user_id, attachment_id=9000, file=file)
    (submission,) = parse_download_files([path]).submissions.values()
    assert submission.identity.student == str(user_id)
    assert submission.identity.name == name
    assert submission.entries[0].path.lstrip("_") == file.lstrip("_")


@pytest.mark.parametrize(
    ("paths", "is_zip", "expected_students"),
    [
        ("run_gail.py answers.md common/a.py checks/b.py old/run_gail.py", False, "download"),
        ("lab/code/run_gail.py lab/report/answers.pdf", True, "download"),
        ("gail_2027_01_final.py answers.md", True, "download"),
        ("ada/run_gail.py bo/report.pdf README.md", False, "ada bo"),
        ("ada/run_gail.py bo/run_gail.py run_gail.py", False, "ada bo"),
        ("ada.zip bo_submission.zip bo.pdf", False, "ada bo"),
        ("ada_2027_11_30.zip bo_2027_11_29.zip", False, "ada_2027_11_30 bo_2027_11_29"),
        ("ada/gail/gail.ipynb ada/gail/timestamp.txt bo/ps1/timestamp.txt", False, "ada"),
        ("ada/gail/gail.ipynb ada/gail/timestamp.txt", False, "ada"),
    ],
)
def test_auto_layout_distinguishes_submission_from_class(paths, is_zip, expected_students):
    download = parse_download_files(paths.split(), is_zip=is_zip)
    assert list(download.submissions) == expected_students.split()


def test_nbgrader_layout_lists_files_outside_assignments_as_unassigned():
    paths = ["ada/gail/timestamp.txt", "ada/ps1/timestamp.txt", "bo/GAIL lab/gail.ipynb"]
    download = parse_download_files(paths, is_zip=False)
    assert list(download.submissions) == ["ada"]
    assert download.unassigned == ["bo/GAIL lab/gail.ipynb"]


def test_top_level_scripts_require_layout_option():
    paths = ["ada_gail.ipynb", "ada_answers.md", "bo.py"]
    with pytest.raises(KitError, match="--layout"):
        parse_download_files(paths)
    submissions = parse_download_files(paths, layout="folders").submissions
    file_counts = {student: len(submission.entries) for student, submission in submissions.items()}
    assert file_counts == {"ada": 2, "bo": 1}


def test_top_level_files_are_assigned_by_name_or_recorded_as_ambiguous():
    paths = "ada.py ada_report.pdf ada_lind.py Ada_Lind.md bo.tar.gz final-BO.docx cy.pdf notes.md"
    download = parse_download_files(paths.split(), layout="folders")
    actual = {
        student: ([entry.path for entry in submission.entries], submission.ambiguous_files)
        for student, submission in download.submissions.items()
    }
    assert actual == {
        "ada": (["ada.py", "ada_report.pdf"], ["ada_lind.py", "notes.md"]),
        "ada_lind": (["ada_lind.py", "Ada_Lind.md"], ["notes.md"]),
        "bo": (["bo.tar.gz", "final-BO.docx"], ["notes.md"]),
        "cy": (["cy.pdf"], ["notes.md"]),
    }


def test_rejected_submissions_have_distinct_fingerprints():
    first = unpack_archive(build_zip({"../a.py": b"x = 1"}))
    second = unpack_archive(build_zip({"../a.py": b"x = 2"}))
    assert first.rejection_reason == second.rejection_reason != ""
    assert first.compute_fingerprint() != second.compute_fingerprint()


@pytest.mark.parametrize(
    ("limit_name", "expected_text"),
    [
        ("MAX_ENTRIES", "entries; the limit is 1."),
        ("MAX_FILES", "more than 1 files of code"),
        ("MAX_FILE_BYTES", "is larger than"),
        ("MAX_TOTAL_BYTES", "code and documents exceed"),
        ("MAX_ARCHIVE_BYTES", "archives exceed"),
    ],
)
def test_unpack_entries_enforces_limit(monkeypatch, correct_archive, limit_name, expected_text):
    monkeypatch.setattr(unpacking, limit_name, 1)
    assert expected_text in unpack_archive(correct_archive).rejection_reason


@given(
    byte_value=st.integers(0, 255),
    compression=st.sampled_from([zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]),
)
def test_corrupt_archive_is_read_correctly_or_reported(bundle, byte_value, compression):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.writestr(zipfile.ZipInfo("a.py"), "x = 1", compression)
    valid_data = buffer.getvalue()
    for offset in range(len(valid_data)):
        corrupt_data = valid_data[:offset] + bytes([byte_value]) + valid_data[offset + 1 :]
        unpacked = unpack_archive(corrupt_data)
        contents = set(unpacked.files.values())
        assert unpacked.rejection_reason or contents <= {b"x = 1", b"", corrupt_data}
        if corrupt_data in contents:
            submission = parse_submission(unpacked.files, bundle.outline)
            assert not submission.unparsed_files["a.zip"].is_human_readable
