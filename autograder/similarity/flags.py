"""Flags submissions with similar answers, shared run ids or weights, or another release's files."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from itertools import chain
from typing import Annotated, NamedTuple

from autograder.gradebook.gradebook import Gradebook
from autograder.gradebook.recipients import get_class_recipients
from autograder.gradebook.rows import Passage
from autograder.lms.names import LMSUser
from autograder.lms.roster import UserIndex
from autograder.similarity.earlier_classes import (
    SubmissionFeatures,
    load_copied_features,
    load_earlier_features,
)
from autograder.similarity.matching import ComparisonResult, compare_answers
from autograder.storage.digests import hash_data
from autograder.storage.models import StoredModel, create_alias

MAX_FLAGS = 3
"""The maximum number of flags per submission and evidence type.

Without it, 30 identical submissions would give 435 flags.
"""
MODEL_ANSWER = "the model answer"
"""The `external_source` of a flag for an answer that resembles the model answer."""


class FlagKind(str, Enum):
    """The type of evidence for a flag. The values are part of the keys of dismissed notices."""

    SIMILAR_WORDING = "similar_wording"
    PARAPHRASE = "paraphrase"
    CLASSMATE_RUN_ID = "classmate_run_id"
    SAME_RUN_ID = "same_run_id"
    SAME_WEIGHTS = "same_weights"
    OTHER_RELEASE = "other_release"


FLAG_DESCRIPTIONS = {
    FlagKind.SIMILAR_WORDING: "Close wording in task {}",
    FlagKind.PARAPHRASE: "The same line of thought in task {}",
    FlagKind.CLASSMATE_RUN_ID: "A run for a classmate's id",
    FlagKind.SAME_RUN_ID: "A run for the same id",
    FlagKind.SAME_WEIGHTS: "The same weights",
    FlagKind.OTHER_RELEASE: "Files of another release ({})",
}
"""The format string of each kind of flag, for the column `flags` of `grades.csv`.

`{}` is replaced with `SimilarityFlag.details`.
"""


class SimilarityFlag(NamedTuple):
    """One piece of evidence about the submission of `student`."""

    student: str
    kind: FlagKind
    classmate: str = ""
    """The student id of the similar submission, or "" if the source is not in this class."""
    external_source: str = ""
    """The similar source outside this class: an earlier class's submission, or `MODEL_ANSWER`."""
    passages: Sequence[Passage] = ()
    run_id: str = ""
    """The student id that the flagged training run was made for, which may be a name, or ""."""
    details: Sequence[str] = ()
    """The numbers of the similar tasks, or the ids of the other releases."""

    @property
    def reason(self) -> str:
        """The description of the evidence. It names nobody, so that marking stays anonymous."""
        return FLAG_DESCRIPTIONS[self.kind].format(", ".join(self.details))

    @property
    def students(self) -> list[str]:
        """The ids of the students in this class whom the flag concerns."""
        return [student for student in (self.student, self.classmate) if student]

    def format_summary(self, student: str) -> str:
        """Return the text for the row of `student` in `grades.csv`, naming the other source."""
        if student == self.student:
            other_source = self.classmate or self.external_source
        else:
            other_source = self.student
        evidence = f"{self.reason} ({self.run_id})" if self.run_id else self.reason
        return f"{evidence}: {other_source}" if other_source else evidence


class Comparison(StoredModel):
    """The stored result of comparing a class's written answers in one grading run."""

    input_digest: Annotated[str, create_alias("inputs")] = ""
    classmates: list[str] = []
    external_sources: Annotated[list[str], create_alias("outsiders")] = []
    """The label of each source outside the class, or "" if it has no match."""
    result: Annotated[ComparisonResult, create_alias("findings")] = ComparisonResult()
    """The matches, whose source indices refer to the list `classmates + external_sources`."""
    earlier_runs: list[SubmissionFeatures] = []
    """The run ids and weights that earlier submissions share with this class, without answers."""

    @classmethod
    def load_latest(cls, gradebook: Gradebook) -> Comparison:
        """Return the most recently stored comparison, or an empty one if there is none."""
        for run in reversed(gradebook.runs):
            if run.comparison_digest:
                return cls.model_validate_json(gradebook.database.read_file(run.comparison_digest))
        return cls()

    def store(self, gradebook: Gradebook) -> str:
        """Store this comparison as a file, and return its digest."""
        return gradebook.database.store_files({"prose": self.model_dump_json().encode()})["prose"]


class _Source(NamedTuple):
    """The other source of a flag. Exactly one field is set."""

    classmate: str = ""
    external_source: str = ""


def update_comparison(gradebook: Gradebook) -> str:
    """Store a `Comparison` of the class's written answers, and return its digest.

    The latest comparison is reused if its inputs are unchanged and it had no error.
    """
    tasks = [task for task in gradebook.bundle.tasks if not task.is_automatic]
    model_answers = {task.name: task.model_answer for task in tasks}
    class_features = _extract_features(gradebook)
    external_features = [
        SubmissionFeatures(student=MODEL_ANSWER, answers=model_answers),
        *load_earlier_features(gradebook),
    ]
    input_digest = hash_data([tasks, class_features, external_features])
    comparison = Comparison.load_latest(gradebook)
    if comparison.input_digest != input_digest or comparison.result.error_message:
        answers = [features.answers for features in class_features + external_features]
        directories = [gradebook.directory, *gradebook.run.earlier_directories]
        comparison = Comparison(
            input_digest=input_digest,
            classmates=[features.student for features in class_features],
            external_sources=[features.student for features in external_features],
            result=compare_answers(tasks, answers, len(class_features), directories),
            earlier_runs=_select_shared_runs(external_features, class_features),
        )
        _remove_earlier_text(comparison)
    return comparison.store(gradebook)


def _select_shared_runs(
    earlier_features: list[SubmissionFeatures], class_features: list[SubmissionFeatures]
) -> list[SubmissionFeatures]:
    run_ids = {run_id for features in class_features for run_id in features.run_ids}
    weights = {digest for features in class_features for digest in features.run_weights}
    shared_runs = [
        SubmissionFeatures(
            student=features.student,
            answers={},
            run_ids=sorted(run_ids.intersection(features.run_ids)),
            run_weights=sorted(weights.intersection(features.run_weights)),
        )
        for features in earlier_features
    ]
    return [features for features in shared_runs if features.run_ids or features.run_weights]


def _remove_earlier_text(comparison: Comparison) -> None:
    """Remove the earlier classes' excerpts, and the labels of the sources without a match."""
    labels = comparison.external_sources
    comparison.external_sources = [""] * len(labels)
    for match in comparison.result.matches:
        index = match.other_index - len(comparison.classmates)
        if index < 0:
            continue
        comparison.external_sources[index] = labels[index]
        if labels[index] != MODEL_ANSWER:
            for passage in match.passages:
                passage.other_text = ""


def collect_flags(gradebook: Gradebook) -> list[SimilarityFlag]:
    """Return all flags of the class. Flags on written answers come from the stored `Comparison`."""
    recipients = get_class_recipients(gradebook).by_submission
    class_features = _extract_features(gradebook)
    comparison = Comparison.load_latest(gradebook)
    earlier_features = comparison.earlier_runs or load_copied_features(gradebook)
    answer_flags = _flag_similar_answers(comparison)
    run_id_flags = _flag_shared_values(
        FlagKind.SAME_RUN_ID, lambda features: features.run_ids, class_features, earlier_features
    )
    weight_flags = _flag_shared_values(
        FlagKind.SAME_WEIGHTS,
        lambda features: features.run_weights,
        class_features,
        earlier_features,
    )
    return [
        *_filter_flags(answer_flags, recipients),
        *_flag_classmate_run_ids(class_features, gradebook.run.people, recipients),
        *_filter_flags(run_id_flags, recipients),
        *_filter_flags(weight_flags, recipients),
        *_flag_other_releases(gradebook),
    ]


def _extract_features(gradebook: Gradebook) -> list[SubmissionFeatures]:
    return [
        SubmissionFeatures.from_result(grade.result, grade.identity.student)
        for grade in gradebook.list_submission_grades()
    ]


def _filter_flags(
    flags: Iterable[SimilarityFlag], recipients: Mapping[str, list[LMSUser]]
) -> list[SimilarityFlag]:
    """Return one of `flags` for each pair of sources, omitting pairs that share `recipients`.

    For each student, at most `MAX_FLAGS` flags on classmates are kept, and at most `MAX_FLAGS` on
    external sources.
    """
    flags_by_pair: dict[frozenset[str], SimilarityFlag] = {}
    flag_counts = Counter[tuple[str, bool]]()
    for flag in flags:
        if any(student not in recipients for student in flag.students):
            continue  # The submission was withdrawn after the comparison.
        if set(recipients.get(flag.student, [])) & set(recipients.get(flag.classmate, [])):
            continue
        count_key = (flag.student, bool(flag.external_source))
        flag_counts[count_key] += 1
        if flag_counts[count_key] <= MAX_FLAGS:
            flags_by_pair.setdefault(frozenset([*flag.students, flag.external_source]), flag)
    return list(flags_by_pair.values())


def _flag_similar_answers(comparison: Comparison) -> Iterator[SimilarityFlag]:
    sources = [_Source(classmate=student) for student in comparison.classmates]
    sources += [_Source(external_source=label) for label in comparison.external_sources]
    for match in comparison.result.matches:
        other_source = sources[match.other_index]
        yield SimilarityFlag(
            student=comparison.classmates[match.source_index],
            kind=FlagKind.PARAPHRASE if match.is_paraphrase else FlagKind.SIMILAR_WORDING,
            classmate=other_source.classmate,
            external_source=other_source.external_source,
            passages=match.passages,
            details=match.tasks,
        )


def _flag_shared_values(
    kind: FlagKind,
    get_values: Callable[[SubmissionFeatures], list[str]],
    class_features: list[SubmissionFeatures],
    earlier_features: list[SubmissionFeatures],
) -> Iterator[SimilarityFlag]:
    """Yield a flag of `kind` for each student and other source that share a `get_values` value."""
    sources_by_value = defaultdict[str, list[_Source]](list)
    for features in class_features:
        for value in get_values(features):
            sources_by_value[value].append(_Source(classmate=features.student))
    for features in earlier_features:
        for value in get_values(features):
            sources_by_value[value].append(_Source(external_source=features.student))

    for features in class_features:
        shared_values = {
            source: value for value in get_values(features) for source in sources_by_value[value]
        }
        shared_values.pop(_Source(classmate=features.student), None)
        for source, value in sorted(shared_values.items()):
            yield SimilarityFlag(
                student=features.student,
                kind=kind,
                classmate=source.classmate,
                external_source=source.external_source,
                run_id=value if kind is FlagKind.SAME_RUN_ID else "",
            )


def _flag_classmate_run_ids(
    class_features: list[SubmissionFeatures],
    roster: list[LMSUser] | None,
    recipients: Mapping[str, list[LMSUser]],
) -> Iterator[SimilarityFlag]:
    """Yield a flag for each run id of another user in the class, even one without a submission."""
    users = roster or list(chain.from_iterable(recipients.values()))
    user_index = UserIndex(users, is_complete=True)
    for features in class_features:
        for run_id in features.run_ids:
            user = user_index.find_user(run_id)
            if user and user not in recipients.get(features.student, []):
                yield SimilarityFlag(features.student, FlagKind.CLASSMATE_RUN_ID, run_id=run_id)


def _flag_other_releases(gradebook: Gradebook) -> Iterator[SimilarityFlag]:
    for grade in gradebook.list_submission_grades():
        if release_ids := grade.result.grading.other_releases:
            student = grade.identity.student
            yield SimilarityFlag(student, FlagKind.OTHER_RELEASE, details=release_ids)
