"""Tests the JSON keys of every `StoredModel`. Renaming a key requires an alias or a migration."""

import importlib
import pkgutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import autograder
from autograder.grading.results import AutogradeResult
from autograder.storage.digests import hash_data
from autograder.storage.models import StoredModel
from common.errors import KitError
from common.formats import require_supported_format

STORED_KEYS = {
    "Action": "key marker source entries rubric undoes redoes dismisses partners seen_files arrangements times regrade flag_decision",
    "Arrangement": "student name kind due points note",
    "Attempt": "identity fingerprint files recency left_out withheld refusal dates place is_in_doubt is_whole id_source download_path source_sizes",
    "AutogradeResult": "points messages reason diagnosis quote answer files figures version is_partial needs_review fault unseen_files",
    "CellEdit": "value action_key",
    "Comparison": "inputs classmates outsiders findings earlier_runs",
    "ComparisonResult": "matches problem",
    "Criterion": "points text",
    "Curve": "steps returns expert random",
    "Erasure": "keys successors is_revoked",
    "ExportSnapshot": "key student task result out_of seen shown",
    "FlagDecision": "student classmate external_source reason passages decision",
    "GradingRun": "release grader due time_zone late second_attempt unassigned is_finished is_release_chosen checks nbgrader course show_rubric people members names extensions scaled_total earlier_directories earlier comparison",
    "GroupMember": "student name group hand_in adjustment",
    "Identity": "student name layout feedback_name submitted marked_late upload",
    "LatePolicy": "percent_per_day grace_minutes max_days",
    "LMSUser": "id name logins group is_test",
    "ManualGrade": "student task part points shares comment is_draft result out_of replaces is_earlier_attempt",
    "MarkerLink": "marker secret",
    "Match": "own other is_reworded tasks passages",
    "Passage": "task own other",
    "PseudocodeLine": "label text depth lines enough related",
    "RegradeMessage": "student task text request_id",
    "RelatedRelease": "cells dropped_tasks has_same_scripts is_flagged",
    "ReleaseBundle": "format stamp course name column due time_zone pass_mark minimum late second_attempt all_tasks editable show_rubric same_releases related_releases earlier_releases secret_seed",
    "ResultRow": "result files is_earlier_attempt",
    "Row": "time",
    "RubricEdit": "task key text points out_of",
    "ScoreChange": "student before after reasons",
    "ScoreLog": "scores totals changes",
    "SecondAttemptPolicy": "rule cap due",
    "StudentResult": "format identity grader submission files grading",
    "SubmissionFeatures": "student answers run_ids run_weights",
    "SubmissionResult": "marks curves notes for_a_person unread_files unassigned_digests partners other_releases run_ids run_weights is_repeatable fates",
    "SubmissionTime": "student attempt_id time",
    "Task": "name number title kind lab script points prompt solved carried trains_with borrows limits statements rubric model_answer shows_runs shows_answers solution",
    "TaskScore": "points result seen out_of",
    "Withdrawal": "attempts",
    "WorkbookImport": "path author saved edits",
}  # fmt: skip


def list_subclasses(base):
    return [model for child in base.__subclasses__() for model in [child, *list_subclasses(child)]]


def list_own_keys(model):
    """Return the stored keys of the fields that `model` adds to its base class."""
    inherited_names = model.__base__.model_fields
    return [
        field.alias or name
        for name, field in model.model_fields.items()
        if name not in inherited_names and not field.exclude
    ]


def test_stored_keys_are_unchanged():
    for package in ("gradebook", "grading", "lms", "similarity"):
        directory = f"{autograder.__path__[0]}/{package}"
        for module in pkgutil.iter_modules([directory], f"autograder.{package}."):
            importlib.import_module(module.name)
    keys = {
        model.__name__: " ".join(list_own_keys(model)) for model in list_subclasses(StoredModel)
    }
    assert {name: keys[name] for name in keys if keys[name]} == STORED_KEYS


def test_stored_model_rejects_unknown_key():
    with pytest.raises(ValidationError, match="renamed"):
        AutogradeResult.model_validate_json('{"points": 1, "renamed": "abc"}')


def test_model_copy_rejects_stored_key_in_place_of_field_name():
    with pytest.raises(TypeError, match="version"):
        AutogradeResult(points=1).model_copy(update={"version": "abc"})


def test_newer_format_is_refused_with_both_versions():
    require_supported_format("class.db", 2, 2)
    with pytest.raises(KitError, match=r"class\.db .* format 3, .* format 2"):
        require_supported_format("class.db", 3, 2)


@given(st.dictionaries(st.text(), st.binary() | st.text() | st.integers(), min_size=1))
def test_data_digest_ignores_key_order_but_not_content(data):
    assert hash_data(data) == hash_data(dict(reversed(data.items())))
    assert hash_data(data) != hash_data(dict(list(data.items())[1:]))
