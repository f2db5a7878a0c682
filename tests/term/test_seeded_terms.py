"""Compares invented classes, with late work and second attempts, against a simple model.

The environment variables `CLASSES` and `SEED` set the number of classes and the first seed.
"""

import csv
import os
import random
import zipfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
import yaml

from autograder.web.student_requests import ArrangementRequest
from tests.support.students import write_files
from tests.term.conftest import MAX_SCORE, make_answer, read_feedback_score

FIRST_SEED = int(os.environ.get("SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("CLASSES", "12")))
ZONES = ("Europe/Oslo", "America/New_York", "Asia/Kolkata", "Pacific/Auckland", "UTC")
DEADLINES = ("2026-03-06 23:59", "2026-03-27 12:00", "2026-04-03 17:00", "2026-10-23 23:59")
"""Each of these shortly precedes a change of daylight saving time in one of `ZONES`."""
DELAY_MINUTES = (-3000, -1, 0, 1, 10, 16, 600, 1430, 1440, 1441, 1456, 2880, 2900, 4400, 9000)
SECOND_DEADLINE_DELAY = timedelta(days=3)
NAMES = ("ada", "bo", "cy", "di", "eli", "fen")


@dataclass
class Team:
    """The first of `members` submits. All times are wall-clock times in the course's zone."""

    members: list
    uploads: list
    """A (time, points) pair for each upload."""
    extensions: dict = field(default_factory=dict)
    adjustments: dict = field(default_factory=dict)


class Term:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.zone = ZoneInfo(rng.choice(ZONES))
        self.due = datetime.fromisoformat(rng.choice(DEADLINES))
        self.percent = rng.choice([None, 5, 10, 12.5, 40])
        self.grace = rng.choice([0, 15]) if self.percent else 0
        self.max_days = rng.choice([None, 0, 2]) if self.percent else None
        self.rule = rng.choice([None, "latest", "best", "capped"])
        self.second_due = rng.choice([None, self.due + SECOND_DEADLINE_DELAY])
        self.layout = rng.choice(["blackboard", "gradescope", "folders"])
        names = list(NAMES)
        self.teams = []
        while names:
            members = [names.pop() for _ in range(min(rng.choice([1, 1, 2]), len(names)))]
            delays = sorted(rng.sample(DELAY_MINUTES, rng.choice([1, 2, 2, 3])))
            points = rng.sample(range(0, MAX_SCORE + 1, 5), len(delays))
            times = [
                self.due + timedelta(minutes=delay, seconds=rng.choice([0, 40])) for delay in delays
            ]
            team = Team(members, list(zip(times, points, strict=True)))
            for member in members:
                if rng.random() < 0.25:
                    team.extensions[member] = self.due + timedelta(days=rng.choice([1, 2]))
                if rng.random() < 0.3:
                    team.adjustments[member] = rng.choice([-250, -7.5, 12, 90])
            self.teams.append(team)

    def render_tables(self):
        lines = []
        if self.percent:
            lines += [
                "[late]",
                f"percent_per_day = {self.percent}",
                f"grace_minutes = {self.grace}",
            ]
            lines += [] if self.max_days is None else [f"max_days = {self.max_days}"]
        if self.rule:
            lines += ["[second_attempt]", f'rule = "{self.rule}"']
            lines += ["cap = 110"] if self.rule == "capped" else []
            lines += [f"due = {self.second_due}"] if self.second_due else []
        return "\n".join(lines)

    def count_days(self, time, due):
        days = 0
        while time.replace(second=0) > due + timedelta(days=days, minutes=self.grace):
            days += 1
        return days

    def accepts(self, days):
        return self.max_days is None or days <= self.max_days

    def penalize(self, points, days):
        if not self.accepts(days):
            return 0
        return max(points - days * (self.percent or 0) * MAX_SCORE / 100, 0)

    def compute_score(self, team, member):
        due = max([self.due, *team.extensions.values()])
        punctual_uploads = [
            upload for upload in team.uploads if not self.count_days(upload[0], due)
        ]
        first = punctual_uploads[-1] if punctual_uploads else team.uploads[0]
        first_days = self.count_days(first[0], due)
        score = self.penalize(first[1], first_days)
        later_uploads = team.uploads[team.uploads.index(first) + 1 :]
        if self.rule and not self.accepts(first_days):
            later_uploads = team.uploads
        second_due = self.second_due if self.rule else due
        candidates = [
            (points, self.count_days(time, second_due) if second_due else 0)
            for time, points in later_uploads
        ]
        if accepted := [(points, days) for points, days in candidates if self.accepts(days)]:
            points, days = accepted[-1]
            second_score = self.penalize(points, days)
            if self.rule == "capped":
                second_score = min(second_score, 110)
            elif self.rule != "best":
                score = self.penalize(min(first[1], points), first_days)
            score = max(score, second_score)
        return min(max(score + team.adjustments.get(member, 0), 0), MAX_SCORE)

    def format_time(self, time):
        """Return `time` in one of the spellings that mean the same instant."""
        instant = time.replace(tzinfo=self.zone)
        spellings = [
            str(time),
            f"{time:%d %B %Y, %I:%M:%S %p}",
            instant.astimezone(timezone.utc).isoformat(),
        ]
        return self.rng.choice(spellings)


def write_download(classroom, term, upload_count):
    """Write what the LMS exports once each team has made up to `upload_count` uploads."""
    files = {}
    metadata = {}
    times = [("student", "submitted")]
    for index, team in enumerate(term.teams):
        student = team.members[0]
        uploads = team.uploads[:upload_count]
        time, points = uploads[-1]
        if term.layout == "blackboard":
            for time, points in uploads:
                prefix = f"GAIL_{student}_attempt_{time:%Y-%m-%d-%H-%M-%S}"
                files[f"{prefix}_answers.md"] = make_answer(points)["answers.md"]
            continue
        directory = student
        if term.layout == "gradescope":
            directory = f"submission_{len(uploads)}{index}"
            instant = time.replace(tzinfo=term.zone).astimezone(timezone.utc)
            submitters = [{":name": f"{student} Test", ":sid": student}]
            metadata[directory] = {":submitters": submitters, ":created_at": instant}
        files[f"{directory}/answers.md"] = make_answer(points)["answers.md"]
        times.append((student, term.format_time(time)))
    if metadata:
        files["submission_metadata.yml"] = yaml.safe_dump(metadata).encode()
    download = write_files(classroom.directory / f"download-{upload_count}", files)
    return download, classroom.write_csv("times.csv", *times) if term.layout == "folders" else None


def enter_arrangements(classroom, term):
    """Enter each student's extension and adjustment in the page or in a file; return the file."""
    rows = [("student", "due", "adjustment")]
    for team in term.teams:
        for index, member in enumerate(team.members):
            due = term.format_time(team.extensions[member]) if member in team.extensions else ""
            adjustment = str(team.adjustments.get(member, ""))
            if term.rng.random() < 0.5:
                rows.append((term.rng.choice([member, f"Test, {member}"]), due, adjustment))
            elif due or adjustment:
                result_id = classroom.get_result_id(team.members[0])
                fields = {"due": due, "adjustment": adjustment, "note": ""}
                classroom.send_request(
                    ArrangementRequest, result=result_id, person_index=index, **fields
                )
    return classroom.write_csv("extensions.csv", *rows)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_feedback_table_and_gradebook_have_the_model_score(classroom, seed):
    term = Term(seed)
    classroom.write_course(term.render_tables(), due=term.due, zone=term.zone.key)
    roster = [(name, name, "Test", "") for name in NAMES]
    header = ("Username", "First Name", "Last Name", f"GAIL [Total Pts: {MAX_SCORE} Score] |1")
    gradebook = classroom.write_csv("gradebook.csv", header, *roster)
    group_rows = [
        (member, f"Team {index + 1}")
        for index, team in enumerate(term.teams)
        for member in team.members
    ]
    groups = classroom.write_csv("groups.csv", ("student", "group"), *group_rows)
    # Only Blackboard's download keeps the earlier uploads.
    upload_counts = term.rng.choice([[3], [1, 3]]) if term.layout == "blackboard" else [1, 2, 3]
    for upload_count in upload_counts:
        download, times = write_download(classroom, term, upload_count)
        options = {"layout": term.layout, "gradebook": gradebook, "groups": groups, "times": times}
        classroom.run_grade(download, **options)
        if term.rng.random() < 0.5:
            classroom.mark_all_answers()
    extensions = enter_arrangements(classroom, term)
    classroom.run_grade(download, extensions=extensions, **options)
    table_scores = classroom.export_scores(gradebook=gradebook, column="GAIL")

    upload_directory = classroom.output_directory / "upload"
    with (upload_directory / "gradebook.csv").open(encoding="utf-8") as file:
        uploaded_scores = {row[0]: row[3] for row in csv.reader(file)}
    with zipfile.ZipFile(upload_directory / "feedback.zip") as archive:
        archived_pages = {name: archive.read(name).decode() for name in archive.namelist()}
    for team in term.teams:
        student = team.members[0]
        for member in team.members:
            if f"{student}/{member}" in table_scores:
                table_score = table_scores[f"{student}/{member}"]
                page = classroom.read_page(f"{student}/feedback-{member}.html")
            else:
                table_score = table_scores[student]
                page = archived_pages[f"{student}/feedback.html"]
            scores = {float(table_score), float(uploaded_scores[member]), read_feedback_score(page)}
            assert scores == {term.compute_score(team, member)}, (team, term.render_tables())
