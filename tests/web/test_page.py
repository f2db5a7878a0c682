"""Tests the marking page in Chromium, against a real `gailkit mark` process."""

import io
import json

import pytest
import typst
from PIL import Image
from playwright.sync_api import expect

from autograder.gradebook.grades import GradeState
from autograder.storage.archives import build_zip
from tests.support.browser import open_page, press_keys, press_keys_and_wait
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files

pytestmark = pytest.mark.slow

TASK_PATH = f"task/{WHY_IMITATE_TASK}"
SCRIPT_TAG = "<script>console.log('RAN')</script>"


def get_displayed_student(page):
    """Return the first word of the displayed answer, which these tests set to the student's id."""
    return page.inner_text(".work").split()[0]


def get_image_widths(page, selector):
    return page.eval_on_selector_all(selector, "images => images.map(image => image.naturalWidth)")


def list_points(classroom, students):
    return [classroom.get_task_grade(student).points for student in students]


def make_files_with_scripts():
    """Return a submission with a file of each preview type, and `SCRIPT_TAG` in its markup."""
    png_buffer = io.BytesIO()
    Image.new("RGB", (30, 20)).save(png_buffer, "PNG")
    cell = {"cell_type": "code", "source": "1", "outputs": [{"data": {"text/html": SCRIPT_TAG}}]}
    formula = rf"$\frac{{a}}{{b}}\text{{{SCRIPT_TAG}}}$"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{SCRIPT_TAG}</svg>'
    return make_answer_files(f"{formula} {SCRIPT_TAG} ![](plots/a.png) <img src='b.svg'>") | {
        "plots/a.png": png_buffer.getvalue(),
        "b.svg": svg.encode(),
        "ada_report.pdf": typst.compile(b"One #pagebreak() Two"),
        "page.html": f"<html>{SCRIPT_TAG}<p>Typed.</p>".encode(),
        "own.ipynb": json.dumps({"cells": [cell]}).encode(),
    }


def test_keyboard_shortcuts_save_and_undo_grades(classroom, start_server, browser):
    students = ("ada", "bo", "cy", "di")
    classroom.run_grade({student: make_answer_files(f"{student} says so.") for student in students})
    server = start_server("kim")
    page = open_page(browser, server.links["kim"] + TASK_PATH)
    expected_grades = {}
    for keys, points, comment in [
        (["1", "3", "Enter"], 5, ""),
        (["1", "2", "1", "Shift+4", "c", *"No price.", "Escape", "Enter"], 4, "No price."),
        (["p", *"6,5", "Escape", "c", *"pri", "Tab", "Enter", "Enter"], 6.5, "No price."),
        (["Enter", "0"], 0, ""),
    ]:
        student = get_displayed_student(page)
        assert student not in page.inner_text("#answer h1")
        expected_grades[student] = (points, comment)
        press_keys_and_wait(page, *keys)
    for student, expected_grade in expected_grades.items():
        task_grade = classroom.get_task_grade(student)
        assert (task_grade.points, task_grade.comment) == expected_grade

    *_, third_student, last_student = expected_grades
    press_keys_and_wait(page, "u")
    assert get_displayed_student(page) == last_student
    assert classroom.get_task_grade(last_student).points is None
    press_keys_and_wait(page, "b")
    assert page.input_value("#points") == "6.5"
    page.click("#toggle-names")
    expect(page.locator("#answer h1")).to_contain_text(third_student)
    page.click("text=Progress")
    expect(page.locator("main")).to_contain_text("kim: 5.2 / 10 over 3")
    server.close()
    exported_points = [row[WHY_IMITATE_TASK] for row in classroom.read_grades().values()]
    assert sorted(exported_points) == ["", "4", "5", "6.5"]


def test_rubric_edit_and_grade_apply_to_identical_answers(classroom, start_server, browser):
    classroom.run_grade(
        {"ada": make_answer_files("The same."), "bo": make_answer_files("The\nsame.")}
    )
    page = open_page(browser, start_server("kim").links["kim"] + TASK_PATH)
    press_keys_and_wait(page, "1", "Enter")
    expect(page.locator("#answer")).to_contain_text("2 of 2 grades are final")
    press_keys_and_wait(page, "b")
    page.click("#rubric .edit-row")
    page.fill("dialog textarea", "Says why.")
    page.fill("dialog input", "4,5")
    press_keys_and_wait(page, "Enter")
    assert list_points(classroom, ["ada", "bo"]) == [4.5, 4.5]
    page.uncheck("#include-duplicates")
    press_keys_and_wait(page, "3", "Enter")
    assert sorted(list_points(classroom, ["ada", "bo"])) == [4.5, 6.5]


def test_queue_resolves_outdated_grade_conflict_and_empty_submission(
    classroom, start_server, browser
):
    submissions = {
        "ada": make_answer_files("ada was first."),
        "bo": make_answer_files("bo"),
        "cy": {"s.zip": build_zip({})},
    }
    classroom.run_grade(submissions)
    ungraded_answer = classroom.get_task_grade("bo")
    classroom.save_manual_grade(ungraded_answer, "lee", points=1)
    classroom.save_manual_grade(ungraded_answer, "max", points=2)
    query = f"?student={classroom.get_anonymous_id('ada')}"
    page = open_page(browser, start_server("kim").links["kim"] + TASK_PATH + query)
    expect(page.locator(".work")).to_contain_text("first")
    classroom.run_grade({"ada": make_answer_files("ada was later.")})
    press_keys_and_wait(page, "1", "Enter")
    assert get_displayed_student(page) == "ada"
    assert classroom.get_task_grade("ada").state is GradeState.OUTDATED
    assert page.inner_text("del") == " first."
    assert page.inner_text("ins") == " later."

    page.click("text=Queue")
    page.click("text=Give 0 for these")
    for item_count, keys in ((2, ["k"]), (1, ["p", "2", "Enter"])):
        expect(page.locator("h1")).to_have_text(f"Items to review: {item_count}")
        page.click("text=Open task 4")
        page.wait_for_selector(".work")
        press_keys(page, *keys)
    expect(page.locator("h1")).to_have_text("Items to review: 0")
    assert list_points(classroom, ["ada", "bo", "cy"]) == [3, 2, 0]


def test_pages_render_submitted_files_without_running_scripts(classroom, start_server, browser):
    classroom.run_grade({"ada": make_files_with_scripts()})
    link = start_server("kim").links["kim"]
    console_messages = []
    request_urls = []
    page = browser.new_page()
    page.on("console", lambda message: console_messages.append(message.text))
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto(link + TASK_PATH)
    expect(page.locator("img.page")).to_have_count(2)
    expect(page.locator(".work mfrac")).to_be_visible()
    expect(page.locator("#answer")).to_contain_text("Typed.")
    page.click("text=own.ipynb")
    expect(page.locator("details:has-text('own.ipynb') pre")).to_be_visible()
    assert get_image_widths(page, ".work img") == [30, 9]
    assert "ada" not in page.inner_text("body")
    assert console_messages == []
    assert [url for url in request_urls if not url.startswith(link)] == []
    svg_url = page.eval_on_selector_all(".work img", "images => images[1].src")
    page.goto(svg_url)
    assert "RAN" not in console_messages

    phone_page = browser.new_page(viewport={"width": 360, "height": 700})
    for name in ("report.html", "ada/feedback.html"):
        phone_page.goto((classroom.output_directory / name).as_uri())
        assert phone_page.evaluate("document.documentElement.scrollWidth") <= 360
    assert get_image_widths(phone_page, ".answer img") == [30, 9]


def test_queue_confirms_earlier_grades(classroom, bundle, start_server, browser):
    classroom.run_grade({"ada": make_answer_files("One.", "Two.")})
    for task in bundle.tasks:
        classroom.save_manual_grade(classroom.get_task_grade("ada", task.name), points=2)
    classroom.run_grade({"ada": {"cover letter.pdf": typst.compile(b"Dear marker")}})
    page = open_page(browser, f"{start_server('kim').links['kim']}queue")
    expect(page.locator("article")).to_contain_text("cover letter.pdf")
    page.click("text=Confirm all earlier grades")
    expect(page.locator("h1")).to_have_text("Items to review: 0")
    assert classroom.run_export()["ada"]["score"] == "16"
