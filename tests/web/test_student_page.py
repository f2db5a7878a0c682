"""Tests the student's page, the marker's aids and the HTTPS proxy in Chromium.

If the environment variable `SCREENSHOTS` names a directory, screenshots are saved there.
"""

import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import typst
from playwright.sync_api import expect

from autograder.gradebook.grades import GradeState
from autograder.web.requests import EditRubricRequest
from gailkit.sources.course import Course
from tests.gradebook.conftest import build_course_bundle
from tests.gradebook.test_similarity import ADA_ANSWER
from tests.support.browser import open_page, press_keys, press_keys_and_wait
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files

pytestmark = pytest.mark.slow
expect.set_options(timeout=20_000)

ROOT = Path(__file__).parents[2]
COURSE_SETTINGS = """
due = 2026-03-27 23:59
time_zone = "Europe/Oslo"
late = { percent_per_day = 5 }
"""


def grade_remaining_tasks(classroom, student):
    """Give 0 for the written tasks other than `WHY_IMITATE_TASK`."""
    for name in ("explain_targets", "guided_cost_learning"):
        classroom.save_manual_grade(classroom.get_task_grade(student, name), points=0)


def open_sized_page(browser, url, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(url)
    return page


def check_layout(page, name):
    """Assert that the page does not scroll sideways, and save a screenshot if requested."""
    width = page.viewport_size["width"]
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(directory) / f"{name}-{width}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def submit_form(page, kind, **values):
    form = page.locator(f"form[data-action={kind}]").first
    for name, value in values.items():
        form.locator(f"[name={name}]").press_sequentially(value)
    with page.expect_navigation():
        form.locator("button").click()


def get_answer_path(classroom, student, task=WHY_IMITATE_TASK):
    return f"task/{task}?student={classroom.get_anonymous_id(student)}"


@pytest.mark.parametrize("width", [1280, 390])
def test_student_page_handles_lateness_regrade_and_flag(classroom, start_server, browser, width):
    Path("course.toml").write_text(COURSE_SETTINGS)
    classroom.run_grade({name: make_answer_files(ADA_ANSWER) for name in ("ada", "bo")})
    classroom.save_manual_grade(classroom.get_task_grade("ada"), "lee", points=10, comment="Good.")
    classroom.save_manual_grade(classroom.get_task_grade("ada", "line_numbers"), "lee", points=12)
    grade_remaining_tasks(classroom, "ada")
    link = start_server("kim").links["kim"]
    page = open_sized_page(browser, f"{link}queue", width)
    check_layout(page, "queue")
    page.locator(f"a:text('Student {classroom.get_anonymous_id('ada')}')").first.click()
    score_cell = page.locator(".sum tr:last-child .number")

    submit_form(page, "time", time="2026-03-29 10:00")
    expect(score_cell).to_have_text("12")
    submit_form(page, "arrange", due="28 March 2026", adjustment="1,5", note="Illness")
    expect(score_cell).to_have_text("18.5")
    submit_form(page, "regrade", text="Please reread <b>my</b> argument.")
    submit_form(page, "decide", decision="No misconduct.")
    expect(open_page(browser, f"{link}queue").locator("main")).to_contain_text("Please reread <b>")
    submit_form(page, "reply", text="The grade stands.")
    with page.expect_navigation():  # the shortcuts work once the page has loaded
        page.click("text=Restore the automatic 0")
    expect(score_cell).to_have_text("6.5")
    with page.expect_navigation():
        page.keyboard.press("u")
    expect(page.locator("#status")).to_contain_text("Undid: task 1: the manual grade was removed")
    expect(score_cell).to_have_text("18.5")
    check_layout(page, "student")
    page.click("#redo")
    expect(score_cell).to_have_text("6.5")
    expect(page.locator("#history")).to_contain_text(re.compile(r"lee\s+Task 4: 10 points"))
    assert "ada" not in page.inner_text("body")

    page.goto(link + get_answer_path(classroom, "bo"))
    expect(page.locator("#answer")).to_contain_text(
        re.compile(r"Close wording.*No misconduct", re.S)
    )
    check_layout(page, "answer")
    page.goto(f"{link}queue")
    page.click("text=Accept them all as on time")
    expect(page.locator("h1")).to_have_text("Items to review: 0")
    page.click("nav >> text=Students")
    check_layout(page, "students")
    assert classroom.run_export()["ada"]["score"] == "6.5"
    page.goto((classroom.output_directory / "ada/feedback.html").as_uri())
    expect(page.locator("body")).to_contain_text("The grade stands.")
    expect(score_cell).to_have_text("6.5")
    check_layout(page, "feedback")


def test_first_attempt_is_marked_from_the_queue(classroom, start_server, browser):
    Path("course.toml").write_text('second_attempt = { rule = "best" }')
    for text in ("Earlier.", "Later."):
        classroom.run_grade({"ada": make_answer_files(text)})
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=2)
    grade_remaining_tasks(classroom, "ada")
    page = open_page(browser, f"{start_server('kim').links['kim']}queue")
    page.click("text=Open task 4")
    expect(page.locator(".work")).to_have_text("Earlier.")
    press_keys(page, "1", "2", "Enter")
    expect(page.locator("h1")).to_have_text("Items to review: 0")
    row = classroom.run_export()["ada"]
    assert (row[WHY_IMITATE_TASK], row["score"]) == ("2", "6")


def test_marker_is_told_of_rubric_edit_and_sees_conflicting_rows(classroom, start_server, browser):
    classroom.run_grade({"ada": make_answer_files("Because.")})
    page = open_page(browser, start_server("kim").links["kim"] + get_answer_path(classroom, "ada"))
    page.wait_for_selector("#rubric")
    ungraded = classroom.get_task_grade("ada")
    first_row, second_row, *_ = ungraded.rubric
    edit = {"task": WHY_IMITATE_TASK, "row": first_row.key, "text": "Says why.", "points": 1}
    classroom.send_request(EditRubricRequest, "lee", **edit)
    expect(page.locator("#status")).to_contain_text("lee changed the rubric")
    press_keys_and_wait(page, "1", "Enter")
    expect(page.locator("#points")).to_have_value("1")
    assert classroom.get_task_grade("ada").state is GradeState.DRAFT
    press_keys_and_wait(page, "Enter")
    classroom.save_manual_grade(ungraded, "lee", shares={second_row.key: 0.5})
    press_keys_and_wait(page, "b")
    expect(page.locator("#rubric li").nth(1)).to_contain_text(re.compile(r"kim: 0\s+lee: 1.5"))
    check_layout(page, "conflict")


def test_marker_sees_solution_related_answer_and_rubric(classroom, start_server, browser):
    classroom.write_bundle(build_course_bundle(Course(open=["experiment"])))
    answers = b"## Task 5a\n\nI predict a tie.\n\n## Task 5c\n\nIt was no tie."
    report = typst.compile(b"One #pagebreak() Two #pagebreak() Three")
    classroom.run_grade({"ada": {"answers.md": answers}, "bo": {"report.pdf": report}})
    link = start_server("kim").links["kim"]
    page = open_sized_page(
        browser, link + get_answer_path(classroom, "ada", "explain_experiment"), 1280
    )
    expect(page.locator(".related")).to_contain_text("I predict a tie.")
    check_layout(page, "related")
    page.goto(link + get_answer_path(classroom, "bo", "discriminator_loss"))
    expect(page.locator("aside pre")).to_contain_text("return")
    assert page.locator("aside td.number").all_inner_texts() == ["3", "3", "3", "3"]
    check_layout(page, "code")
    page.goto(link + get_answer_path(classroom, "bo", "line_numbers"))
    check_layout(page, "lines")
    for width in (900, 390):
        page = open_sized_page(browser, link + get_answer_path(classroom, "bo"), width)
        expect(page.locator("img.page")).to_have_count(3)
        expect(page.locator("#rubric li").first).to_be_in_viewport()
        check_layout(page, "document")


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_page_works_behind_the_documented_https_proxy(classroom, start_server, browser, tmp_path):
    classroom.run_grade({"ada": make_answer_files("Because.")})
    server = start_server("kim")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    guide = (ROOT / "docs/marking.md").read_text(encoding="utf-8")
    site = re.search(r"(?s)```nginx\n(.*?)```", guide)[1]
    site = site.replace("443", f"127.0.0.1:{port}").replace(":8642", f":{server.port}")
    site = site.replace("/etc/ssl/marking", str(tmp_path / "marking"))
    temporary_paths = "".join(
        f"{name}_temp_path {tmp_path}/{name};"
        for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main_settings = f"daemon off; master_process off; pid {tmp_path}/nginx.pid; events {{}}"
    (tmp_path / "nginx.conf").write_text(f"{main_settings} http {{ {temporary_paths} {site} }}")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1"
    command += " -keyout marking.key -out marking.crt"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    proxy = subprocess.Popen(["nginx", "-e", tmp_path / "error.log", "-c", tmp_path / "nginx.conf"])
    classroom.callback(proxy.wait)
    classroom.callback(proxy.terminate)
    while proxy.poll() is None and not (tmp_path / "nginx.pid").exists():
        time.sleep(0.05)

    page = browser.new_page(ignore_https_errors=True)
    request_urls = []
    page.on("request", lambda request: request_urls.append(request.url))
    origin = f"https://127.0.0.1:{port}"
    link = server.links["kim"].replace(f"http://127.0.0.1:{server.port}", origin)
    page.goto(link.removesuffix("/"))
    page.click("text=Why imitate?")
    press_keys_and_wait(page, "1", "Enter")
    assert classroom.get_task_grade("ada").points == 3
    assert [url for url in request_urls if not url.startswith(origin)] == []
