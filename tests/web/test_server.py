"""Tests the marking page's access control, claims and write requests through Flask's client."""

from contextlib import closing

import pytest

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.grades import GradeState
from autograder.web import grading_queue
from autograder.web.app import create_app
from autograder.web.grading_queue import ensure_marker_secrets
from tests.support.classroom import WHY_IMITATE_TASK, make_answer_files

SECRETS = {marker: marker * 8 for marker in "abcd"}
CROSS_SITE_HEADERS = [
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
    {"Origin": "http://localhost:1"},
    {"Origin": "null"},
]


@pytest.fixture
def client(classroom):
    answers = {"ada": "One.", "bo": "Same.", "cy": "Same.", "di": "Four."}
    classroom.run_grade({student: make_answer_files(text) for student, text in answers.items()})
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        yield create_app(gradebook, SECRETS).test_client()


def get_anonymous_id(client, student):
    grading_queue = client.application.config["GRADING_QUEUE"]
    grading_queue.gradebook.refresh()
    return grading_queue.get_anonymous_id(student)


def open_answer(client, marker, student=None):
    anonymous_id = student and get_anonymous_id(client, student)
    path = f"/{SECRETS[marker]}/task/{WHY_IMITATE_TASK}/open"
    return client.post(path, json={"anonymous_id": anonymous_id}).json["answer"]


def post_grade(client, marker, **fields):
    return client.post(f"/{SECRETS[marker]}/do/save", json=fields)


def test_routes_reject_invalid_secret_and_cross_site_request(client):
    for rule in client.application.url_map.iter_rules():
        path = rule.rule.replace("<path:filename>", "mark.js").replace("<name>", WHY_IMITATE_TASK)
        path = path.replace("<int:anonymous_id>", "1")
        method = "POST" if "POST" in rule.methods else "GET"
        for invalid_secret in ("", SECRETS["a"][:-1], "é"):
            response = client.open(path.replace("<secret>", invalid_secret), method=method)
            assert response.status_code == 403
        valid_path = path.replace("<secret>", SECRETS["a"])
        for headers in CROSS_SITE_HEADERS:
            assert client.open(valid_path, method=method, headers=headers).status_code == 403
    email_link_headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.get(f"/{SECRETS['a']}/", headers=email_link_headers).status_code == 200


@pytest.mark.parametrize("query", ["", "?names=1"])
def test_pages_render_for_every_task(client, bundle, query):
    root = f"/{SECRETS['a']}"
    anonymous_id = get_anonymous_id(client, "ada")
    for path in ("", "queue", "students", f"student/{anonymous_id}"):
        assert client.get(f"{root}/{path}{query}").status_code == 200
    for task in bundle.tasks:
        task_path = f"{root}/task/{task.name}"
        assert client.get(task_path + query).status_code == 200
        assert client.get(f"{task_path}/all{query}").status_code == 200
        response = client.post(f"{task_path}/open{query}", json={"anonymous_id": anonymous_id})
        assert (f"Student {anonymous_id}" in response.json["html"]) == (query == "")


@pytest.mark.usefixtures("client")
def test_marker_secret_persists_until_regenerated(classroom):
    with closing(Gradebook(classroom.output_directory)) as gradebook:
        initial_secrets = ensure_marker_secrets(gradebook, ["kim", "lee"])
        assert initial_secrets["kim"] != initial_secrets["lee"]
        new_secrets = ensure_marker_secrets(gradebook, ["kim"], regenerate=True)
        assert new_secrets["kim"] != initial_secrets["kim"]
        assert ensure_marker_secrets(gradebook, ["lee"]) == {"lee": initial_secrets["lee"]}


def test_claim_excludes_other_markers_until_it_expires(client, monkeypatch):
    answers = {marker: open_answer(client, marker) for marker in "abc"}
    result_ids = [
        target["result_id"] for answer in answers.values() for target in answer["targets"]
    ]
    assert len(result_ids) == len(set(result_ids)) == 4
    assert open_answer(client, "d") is None
    assert open_answer(client, "b") == answers["b"]
    monkeypatch.setattr(grading_queue, "CLAIM_TIMEOUT_SECONDS", -1)
    open_answer(client, "b")
    assert open_answer(client, "d") == answers["b"]


def test_save_is_idempotent_and_reports_conflict(client, classroom):
    targets = open_answer(client, "a", "ada")["targets"]
    for _ in range(2):
        response = post_grade(client, "a", key="12345678", targets=targets, points=3)
        assert response.json == {"actionId": 1}
    response = post_grade(client, "b", key="87654321", targets=targets, points=4)
    assert response.json["unresolvedId"] == get_anonymous_id(client, "ada")
    assert classroom.get_task_grade("ada").state is GradeState.CONFLICT
    assert "3 from a and 4 from b" in client.get(f"/{SECRETS['a']}/queue").text


@pytest.mark.parametrize("fields", [{"points": 11}, {"points": -1}, {"shares": {"x": 2}}, {"x": 1}])
def test_save_rejects_invalid_grade(client, classroom, fields):
    targets = open_answer(client, "a", "ada")["targets"]
    assert post_grade(client, "a", key="12345678", targets=targets, **fields).status_code == 409
    assert not classroom.get_task_grade("ada").events


def test_late_duplicate_is_prefilled_but_not_final(client, classroom):
    classroom.save_manual_grade(classroom.get_task_grade("ada"), points=6, comment="Fine.")
    classroom.run_grade({"eli": make_answer_files("One.")})
    answer = open_answer(client, "a", "eli")
    assert (answer["points"], answer["comment"], answer["isFinal"]) == (6, "Fine.", False)


def test_answers_with_different_attachments_are_not_duplicates(client, classroom):
    files = make_answer_files("See the PDF.")
    classroom.run_grade(
        {student: files | {"r.pdf": f"%PDF {student}".encode()} for student in "xy"}
    )
    assert len(open_answer(client, "a", "x")["targets"]) == 1


@pytest.mark.parametrize(("second_order", "expected_count"), [("ab", 2), ("ba", 1)])
def test_answers_are_duplicates_only_if_links_show_same_images(
    client, classroom, second_order, expected_count
):
    images = [b"\x89PNG first", b"\x89PNG second"]
    submissions = {
        student: make_answer_files("GAIL: ![](a.png) BC: ![](b.png)")
        | {f"{stem}.png": image for stem, image in zip(order, images, strict=True)}
        for student, order in (("x", "ab"), ("y", second_order))
    }
    classroom.run_grade(submissions)
    assert len(open_answer(client, "a", "x")["targets"]) == expected_count


def test_anonymous_ids_are_not_alphabetical_and_survive_later_imports(client, classroom):
    students = [f"s{index}" for index in range(8)]
    classroom.run_grade(dict.fromkeys(students, make_answer_files("One.")))
    anonymous_ids = [get_anonymous_id(client, student) for student in students]
    assert anonymous_ids != sorted(anonymous_ids)
    classroom.run_grade({"a": make_answer_files("One.")})
    assert [get_anonymous_id(client, student) for student in students] == anonymous_ids


def test_redo_restores_undone_actions_until_the_next_change(client, classroom):
    keys = (f"key-{index:08}" for index in range(100))

    def post_action(kind, **fields):
        return client.post(f"/{SECRETS['a']}/do/{kind}", json={"key": next(keys), **fields})

    for points in (3, 5):
        post_action("save", targets=open_answer(client, "a", "ada")["targets"], points=points)
    steps = [("undo", 3), ("undo", None), ("redo", 3), ("redo", 5), ("undo", 3)]
    for kind, expected_points in steps:
        assert "task 4" in post_action(kind).json["message"]
        assert classroom.get_task_grade("ada").points == expected_points
    post_action("save", targets=open_answer(client, "a", "di")["targets"], points=1)
    assert post_action("redo").status_code == 409
