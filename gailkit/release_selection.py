"""Selects the release bundle that grades a download, and rejects another assignment's files."""

from __future__ import annotations

import itertools
import sys
from collections import Counter
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from autograder.gradebook.gradebook import Gradebook
from autograder.grading.bundle import MAX_EXTENSION, ReleaseBundle, find_release_ids, read_bundles
from autograder.lms.download import Download
from autograder.lms.unpacking import unpack_entries
from common.errors import KitError
from gailkit.sources.course import (
    get_course_directory,
    get_or_create_secret,
    get_releases_directory,
    read_course,
)
from gailkit.sources.plan import ReleasePlan
from gailkit.sources.tree import SourceTree

MAX_SAMPLED_SUBMISSIONS = 25


class ReleaseSelector:
    """Selects among the course's recorded bundles and the bundle of the class's previous run."""

    def __init__(self, course_path: Path | None, gradebook: Gradebook) -> None:
        self.course_path = course_path
        self.course = read_course(course_path)
        self.gradebook = gradebook

    @cached_property
    def bundles(self) -> list[ReleaseBundle]:
        bundles = read_bundles(get_releases_directory(self.course_path))
        return [*bundles, self.gradebook.bundle] if self.gradebook.runs else bundles

    def select_bundle(self, download: Download, bundle_path: Path | None) -> ReleaseBundle:
        """Return the bundle at `bundle_path` or, if that is `None`, the bundle for `download`.

        The most frequent release id in the submissions selects the bundle, subject to the rules of
        `_select_for_graded_class` and `_find_current_equivalent`.
        """
        explicit_bundle = ReleaseBundle.from_zip(bundle_path) if bundle_path else None
        if explicit_bundle:
            self.bundles.append(explicit_bundle)
        release_id = self._find_majority_release_id(download)
        if self.gradebook.runs:
            bundle = self._select_for_graded_class(download, release_id, explicit_bundle)
        else:
            bundle = explicit_bundle or self._find_current_equivalent(self._find_bundle(release_id))
        return bundle.with_related_releases(self.bundles)

    def find_deadline_settings(self, bundle: ReleaseBundle) -> dict[str, Any]:
        """Return the fields of `GradingRun` that course.toml sets for the deadline of `bundle`.

        The deadline is the later of those in `bundle` and in course.toml. The result is empty if
        course.toml describes another assignment, or the same assignment in another term.
        """
        course = self.course
        assignment = course.assignments.get(bundle.name or "", course)
        if not self._describes_class(bundle, assignment.due):
            run = self.gradebook.run
            stored_rules = (run.late, run.second_attempt)
            if stored_rules != (assignment.late, assignment.second_attempt):
                print(
                    f"{self.course_path} is for another term than release {bundle.release_id}, so "
                    f"{self.gradebook.directory} keeps its own deadline and rules for late work.",
                    file=sys.stderr,
                )
            return {}
        return {
            "due": max(filter(None, [bundle.due, assignment.due]), default=None),
            "time_zone": course.time_zone,
            "late": assignment.late if assignment.due else None,
            "second_attempt": assignment.second_attempt,
        }

    def _describes_class(self, bundle: ReleaseBundle, course_due: datetime | None) -> bool:
        """Return whether course.toml, whose deadline is `course_due`, is for this class's term."""
        class_due = bundle.due or self.gradebook.run.due
        if course_due and class_due and abs(course_due - class_due) > MAX_EXTENSION:
            return False
        if self._is_current_term(bundle):
            return True
        has_same_seed = bundle.seed == self.course.seed
        is_plausible = course_due is not None and (class_due is not None or has_same_seed)
        return is_plausible and not self._list_current_releases(bundle)

    def _select_for_graded_class(
        self, download: Download, release_id: str | None, explicit_bundle: ReleaseBundle | None
    ) -> ReleaseBundle:
        """Return the bundle for a class that already has a grading run.

        Raise `KitError` if `release_id` or `explicit_bundle` belongs to another assignment, or if
        `release_id` would move the class to another term without `explicit_bundle`.
        """
        previous = self.gradebook.bundle
        for bundle in self.bundles:
            is_named = bundle is explicit_bundle or bundle.release_id == release_id
            if is_named and not previous.is_same_assignment(bundle):
                raise self._create_mismatch_error(bundle, "Grade it into another --out.")
        if explicit_bundle:
            return explicit_bundle
        advice = "Grade it into another --out, or pass --release to change this class's release."
        for bundle in self.bundles:
            is_other_term = not bundle.is_same_term(previous.due, previous.seed)
            if bundle.release_id == release_id and is_other_term and self._is_current_term(bundle):
                raise self._create_mismatch_error(bundle, advice)
        absent_students = self.gradebook.attempts.keys() - download.submissions.keys()
        # A download of a few late submissions must not change the release of the whole class.
        is_minority = len(absent_students) >= len(download.submissions)
        if release_id is None or is_minority or self.gradebook.run.is_release_chosen:
            release_id = previous.release_id

        bundle = self._find_bundle(release_id)
        if bundle.labs == previous.labs and bundle.is_same_term(previous.due, previous.seed):
            return bundle
        if self._is_current_term(previous) and not self._is_current_term(bundle):
            return previous  # the report then flags the submissions as from another release
        raise self._create_mismatch_error(bundle, advice)

    def _create_mismatch_error(self, bundle: ReleaseBundle, advice: str) -> KitError:
        return KitError(
            f"{self.gradebook.directory} holds the assignment "
            f"{_describe_bundle(self.gradebook.bundle)}, and this is another assignment: "
            f"{_describe_bundle(bundle)}. {advice}"
        )

    def _find_majority_release_id(self, download: Download) -> str | None:
        """Return the most frequent release id in the first `MAX_SAMPLED_SUBMISSIONS` submissions.

        Return `None` if none of them contains a release id. The id of an earlier release is ignored
        in a submission for a release with carried-over exercises. A tie resolves to the release of
        the class's previous run.
        """
        carried_release_ids = {
            bundle.release_id: bundle.with_related_releases(self.bundles).earlier_releases
            for bundle in self.bundles
            if any(task.carried for task in bundle.all_tasks)
        }
        counts = Counter[str]()
        for submission in itertools.islice(download.submissions.values(), MAX_SAMPLED_SUBMISSIONS):
            release_ids = find_release_ids(unpack_entries(submission.entries).files)
            ignored_ids = set[str]()
            for release_id in release_ids:
                ignored_ids.update(carried_release_ids.get(release_id, []))
            counts.update(sorted(release_ids - ignored_ids))
        previous_id = self.gradebook.bundle.release_id if self.gradebook.runs else None
        return max(
            counts,
            key=lambda release_id: (counts[release_id], release_id == previous_id),
            default=None,
        )

    def _find_bundle(self, release_id: str | None) -> ReleaseBundle:
        """Return the recorded bundle with `release_id`, or the newest if `release_id` is `None`.

        If no recorded bundle matches, build the bundle from the course's sources.
        """
        if release_id is None and len({bundle.name for bundle in self.bundles}) > 1:
            raise KitError(
                "These files name no release. Pass --release with the assignment's record.zip."
            )
        for bundle in self.bundles:
            if release_id in (None, bundle.release_id):
                return bundle
        return self._build_bundle_from_sources(release_id)

    def _build_bundle_from_sources(self, release_id: str | None) -> ReleaseBundle:
        """Build the course's bundle, whose id must equal `release_id` unless that is `None`."""
        from gailkit.release.build import build_bundle  # only this case needs Typst

        if self.course.assignments:
            raise KitError(
                "The submissions' release is not recorded here. Pass --release with its record.zip."
            )
        releases_directory = get_releases_directory(self.course_path)
        plan = ReleasePlan(self.course, SourceTree(get_course_directory(self.course_path)))
        secret = get_or_create_secret(self.course_path) if releases_directory.exists() else ""
        bundle = build_bundle(plan, secret)
        if release_id not in (None, bundle.release_id):
            raise KitError(
                f"These submissions come from release {release_id}, which is not recorded in "
                f"{releases_directory}/. Grade in the directory where you released it, or pass "
                "--release with its record.zip."
            )
        return bundle

    def _get_course_deadline(self, bundle: ReleaseBundle) -> datetime | None:
        return self.course.assignments.get(bundle.name or "", self.course).due

    def _is_current_term(self, bundle: ReleaseBundle) -> bool:
        """Return whether `bundle` belongs to the term that course.toml describes."""
        return bundle.is_same_term(self._get_course_deadline(bundle), self.course.seed)

    def _list_current_releases(self, bundle: ReleaseBundle) -> list[ReleaseBundle]:
        """Return the current term's bundles of the same assignment as `bundle`."""
        return [
            other
            for other in self.bundles
            if self._is_current_term(other) and bundle.is_same_assignment(other)
        ]

    def _find_current_equivalent(self, bundle: ReleaseBundle) -> ReleaseBundle:
        """Return the current term's bundle with the tasks of `bundle`, or else `bundle` itself."""
        if self._is_current_term(bundle):
            return bundle
        candidates = self._list_current_releases(bundle)
        return next((other for other in candidates if other.is_answered_by(bundle)), bundle)


def _describe_bundle(bundle: ReleaseBundle) -> str:
    return f"'{bundle.name or bundle.assignment}' (release {bundle.release_id})"
