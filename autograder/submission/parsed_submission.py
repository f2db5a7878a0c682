"""Parses all files of a submission, and selects the answer to each task."""

from __future__ import annotations

import ast
import io
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

from common.errors import KitError
from common.text_files import decode_text

from .candidates import SolutionCandidate, SourceFile, find_candidates
from .cells import is_notebook
from .documents import extract_document_text
from .formats import IMAGE_SIGNATURE, FileKind, FileStatus, detect_file_kind
from .images import find_image_links, resolve_link
from .parsed_file import ParsedFile, parse_text_file
from .prose import Passage
from .release_outline import ReleaseOutline
from .runs import MAX_RUNS, OwnRun, read_embedded_runs, read_run

NON_TEXT_SUFFIX_PATTERN = re.compile(r"\.(ipynb|zip|gz|tgz|tar|rar|7z|pdf|docx|odt)\Z")
"""Matches the suffixes of non-text formats. Plain text in such a file indicates a failed upload."""
EARLIER_ATTEMPT_PREFIX = "earlier-attempt-"
"""The prefix of the name of a file that a later attempt has replaced."""
PARTNERS_LINE_PATTERN = re.compile(r"(?im)^[#*_ -]*partners?[*_]* *:[*_]*(.*)")
MAX_PARTNERS_LENGTH = 300
AnswerT = TypeVar("AnswerT")


class UnparsedFile(NamedTuple):
    """A file that the grader could not parse completely."""

    reason: str
    is_human_readable: bool
    """True if a marker can open the file directly. Other files may be archives with any content."""


@dataclass
class ParsedSubmission:
    files: dict[str, bytes]
    """The contents of the submitted files, keyed by name, without the released support files."""
    recency: defaultdict[str, int]
    """The rank of each file's attempt, keyed by file name. A later attempt has a higher rank."""
    parsed_files: dict[str, ParsedFile] = field(default_factory=dict)
    unparsed_files: dict[str, UnparsedFile] = field(default_factory=dict)
    image_files: set[str] = field(default_factory=set)
    """The names in `unparsed_files` that are single images."""
    file_statuses: dict[str, FileStatus] = field(default_factory=dict)
    embedded_images: dict[str, bytes] = field(default_factory=dict)
    """The images that were extracted from other files, by generated name."""
    candidates: dict[str, dict[str, SolutionCandidate]] = field(default_factory=dict)
    """The selected code answers, keyed by task name, then by file name.

    A task has several answers if different definitions have the same highest rank.
    """
    alternatives: dict[str, list[SolutionCandidate]] = field(default_factory=dict)
    """The unselected candidates, keyed by task name. They earn no points by themselves."""
    answers: dict[str, dict[str, Passage]] = field(default_factory=dict)
    """The selected written answers, keyed by task name, then by file name."""
    runs: dict[str, OwnRun] = field(default_factory=dict)
    """The latest training runs, keyed by task name, or by "LAB: NAME" for other run names."""

    def add_run(self, run: OwnRun) -> None:
        """Store `run`, unless a later run of the same name is already stored."""
        is_task_name = run.name.isidentifier() and run.name.islower()
        key = run.name if is_task_name else f"{run.lab}: {run.name}"
        if key in self.runs:
            run = max(run, self.runs[key], key=self._rank_run)
        elif len(self.runs) >= MAX_RUNS:
            raise KitError(f"There are more than {MAX_RUNS} runs. Delete some from results/.")
        self.runs[key] = run

    def _rank_run(self, run: OwnRun) -> tuple[int, float]:
        return self.recency[run.file], run.finished_at

    @property
    def sources(self) -> list[SourceFile]:
        """All sources, by descending recency and then by ascending directory depth."""
        names = sorted(self.parsed_files, key=lambda name: (-self.recency[name], name.count("/")))
        return [source for name in names for source in self.parsed_files[name].sources]

    @property
    def scripts(self) -> dict[str, str]:
        """The text of each Python script, keyed by path, in the order of `sources`."""
        texts: dict[str, str] = {}
        for source in self.sources:
            if not (source.is_notebook or source.is_quoted):
                texts.setdefault(source.path, source.cells[0].text)
        return texts

    def get_file_name(self, candidate: SolutionCandidate) -> str:
        """Return the name of the submitted file that contains `candidate`."""
        return next(
            name
            for name, parsed_file in self.parsed_files.items()
            if candidate.source in parsed_file.sources
        )

    def resolve_image_links(self, origin: str, text: str) -> dict[str, str | None]:
        """Map each image link in `text`, from the file `origin`, to a file name or to `None`."""
        names = [*sorted(self.files, key=lambda name: -self.recency[name]), *self.embedded_images]
        # A link in a replaced file resolves to the latest version of the image.
        origin = re.sub(rf"^{EARLIER_ATTEMPT_PREFIX}\d+/", "", origin)
        return {link: resolve_link(link, origin, names) for link in find_image_links(text)}

    def get_student_text(self, excluded_task: str | None = None) -> dict[str, str]:
        """Return the prose, comments and strings that the student added, keyed by file name.

        The prose of the task `excluded_task` is omitted.
        """
        texts = {}
        for name, parsed_file in self.parsed_files.items():
            passages = parsed_file.passages.items()
            prose = [passage.text for task, passage in passages if task != excluded_task]
            if text := "\n".join([*prose, *parsed_file.comments]):
                texts[name] = text
        return texts

    @property
    def partners(self) -> list[str]:
        """The names on a line such as "Partners: Ada Lind, boek", in the latest file with one."""
        texts = self.get_student_text()
        for file_name in sorted(texts, key=lambda name: -self.recency[name]):
            if match := PARTNERS_LINE_PATTERN.search(texts[file_name].replace("\xa0", " ")):
                entries = re.split(r"[,;&]| and ", match[1][:MAX_PARTNERS_LENGTH])
                names = (entry.strip(" .*_") for entry in entries)
                return [name for name in names if name.lower() not in ("", "-", "none", "n/a")]
        return []

    @property
    def missing_images(self) -> list[str]:
        """One message for each image that an answer links to and that was not submitted."""
        messages = []
        for passages in self.answers.values():
            for origin, passage in passages.items():
                for link, file_name in self.resolve_image_links(origin, passage.text).items():
                    if file_name is None:
                        messages.append(f"{origin} shows {link}, which is not among the files.")
        return messages


def parse_submission(
    files: Mapping[str, bytes], release: ReleaseOutline, recency: Mapping[str, int] | None = None
) -> ParsedSubmission:
    """Parse `files` without executing code. Answers in files of higher `recency` take priority."""
    student_files = {
        name: data for name, data in files.items() if not release.contains_file(name, data)
    }
    submission = ParsedSubmission(student_files, defaultdict(int, recency or {}))

    def get_sort_key(name: str) -> tuple[bool, str]:
        """Return a key that sorts the files named like an editable released file first."""
        return PurePosixPath(name).name not in release.texts, name

    for name in sorted(student_files, key=get_sort_key):
        submission.file_statuses[name] = _parse_file(name, submission, release)
    _keep_linked_images(submission)
    for task in release.tasks:
        if task.answer_format == "function":
            _select_candidates(task.name, submission, release)
        elif task.answer_format == "text":
            _select_written_answers(task.name, submission)
    return submission


def _parse_file(name: str, submission: ParsedSubmission, release: ReleaseOutline) -> FileStatus:
    """Add the content of the file `name` to `submission`, and return the file's status."""
    data = submission.files[name]
    kind = detect_file_kind(io.BytesIO(data))
    if kind is FileKind.DATA:
        return FileStatus.IGNORED_DATA
    if kind is FileKind.PLOT:
        is_run_output = "runs" in PurePosixPath(name).parts
        return FileStatus.IGNORED_OUTPUT if is_run_output else FileStatus.FOR_MARKER
    if kind is FileKind.IMAGE:
        reason = f"Only a person can read {name}."
        submission.unparsed_files[name] = UnparsedFile(reason, is_human_readable=True)
        if IMAGE_SIGNATURE.match(data):
            submission.image_files.add(name)
        return FileStatus.FOR_MARKER
    if kind in (FileKind.ARCHIVE, FileKind.UNKNOWN):
        reason = f"{name} is damaged, or of a kind that the grader cannot open."
        submission.unparsed_files[name] = UnparsedFile(reason, is_human_readable=False)
        return FileStatus.UNPARSED

    _parse_runs(name, kind, submission)
    if kind is FileKind.RUN:
        return FileStatus.UNPARSED if name in submission.unparsed_files else FileStatus.PARSED
    return _parse_text(name, kind, submission, release)


def _parse_runs(name: str, kind: FileKind, submission: ParsedSubmission) -> None:
    """Add the run file `name`, or the runs that the file embeds, to `submission`."""
    data = submission.files[name]
    try:
        runs = [read_run(name, data)] if kind is FileKind.RUN else read_embedded_runs(name, data)
        for run in runs:
            submission.add_run(run)
    except KitError as error:
        submission.unparsed_files[name] = UnparsedFile(str(error), is_human_readable=False)


def _parse_text(
    name: str, kind: FileKind, submission: ParsedSubmission, release: ReleaseOutline
) -> FileStatus:
    """Add the text file or document `name` to `submission`, and return the file's status."""
    data = submission.files[name]
    text = ""
    try:
        text = extract_document_text(name, data) if kind is FileKind.DOCUMENT else decode_text(data)
        is_misnamed = kind is FileKind.TEXT and NON_TEXT_SUFFIX_PATTERN.search(name.lower())
        if is_misnamed and not (is_notebook(text) or "gailkit release" in text):
            raise KitError(f"{name} is empty, or is not what its name says; save it again.")
        if text not in release.texts.values():
            parsed_file = parse_text_file(name, text, release, submission.embedded_images)
            submission.parsed_files[name] = parsed_file
    except KitError as error:
        is_long_prose = text.count("\n") > 10 and not (is_notebook(text) or "def " in text)
        submission.unparsed_files[name] = UnparsedFile(str(error), is_human_readable=is_long_prose)
        return FileStatus.UNPARSED
    if kind is FileKind.DOCUMENT:
        reason = f"Only a person can read the formulas and images in {name}."
        submission.unparsed_files[name] = UnparsedFile(reason, is_human_readable=True)
    return FileStatus.PARSED


def _keep_linked_images(submission: ParsedSubmission) -> None:
    """Set each linked file's status to `FOR_MARKER`, and drop the unlinked embedded images."""
    linked_names = set[str]()
    for origin, parsed_file in submission.parsed_files.items():
        for passage in parsed_file.passages.values():
            links = submission.resolve_image_links(origin, passage.text)
            linked_names.update(name for name in links.values() if name)
    submission.embedded_images = {
        name: data for name, data in submission.embedded_images.items() if name in linked_names
    }
    for name in linked_names & submission.files.keys():
        submission.file_statuses[name] = FileStatus.FOR_MARKER


def _select_written_answers(task: str, submission: ParsedSubmission) -> None:
    """Set `submission.answers[task]`, if any file has text for `task`."""
    passages = {
        name: parsed_file.passages[task]
        for name, parsed_file in submission.parsed_files.items()
        if task in parsed_file.passages
    }
    if passages:
        submission.answers[task] = _select_top_ranked(
            passages, submission.recency, key=lambda passage: tuple(passage.text.split())
        )


def _select_candidates(
    exercise: str, submission: ParsedSubmission, release: ReleaseOutline
) -> None:
    """Set the `candidates` and `alternatives` of `exercise`, if any file defines it."""
    candidates_by_file = _collect_candidates(exercise, submission, release)
    if not candidates_by_file:
        return
    first_candidates = {name: candidates[0] for name, candidates in candidates_by_file.items()}
    ranks = {
        name: _rank_candidate(candidate, submission, release)
        for name, candidate in first_candidates.items()
    }
    selected = _select_top_ranked(
        first_candidates, ranks, key=lambda candidate: candidate.normalized_ast
    )
    best = next(iter(selected.values()))

    def is_alternative(candidate: SolutionCandidate) -> bool:
        if candidate in selected.values():
            return False
        if candidate.source.is_quoted and not best.source.is_quoted:
            return False
        return _get_recency(candidate, submission) >= _get_recency(best, submission)

    submission.candidates[exercise] = selected
    submission.alternatives[exercise] = []
    for candidates in candidates_by_file.values():
        submission.alternatives[exercise] += filter(is_alternative, candidates)


def _collect_candidates(
    exercise: str, submission: ParsedSubmission, release: ReleaseOutline
) -> dict[str, list[SolutionCandidate]]:
    """Return the candidates for `exercise` in each source, keyed by file name.

    If a file has several sources with candidates, the later ones are keyed by cell label.
    """
    candidates_by_file: dict[str, list[SolutionCandidate]] = {}
    for name, parsed_file in submission.parsed_files.items():
        for source in parsed_file.sources:
            candidates = find_candidates(exercise, source, release.statements)
            if source.is_quoted:  # The file's code cells run first, but are a separate source.
                candidates = [
                    candidate for candidate in candidates if not candidate.statement.cell.is_code
                ]
            if candidates:
                key = source.cells[-1].label if name in candidates_by_file else name
                candidates_by_file.setdefault(key, candidates)
    return candidates_by_file


def _rank_candidate(
    candidate: SolutionCandidate, submission: ParsedSubmission, release: ReleaseOutline
) -> tuple[int, ...]:
    """Return a sort key that is highest for the candidate that is most likely the answer."""
    # In a file that defines no other exercise, `exercise = ...` is probably a column to plot.
    defined_exercises = candidate.source.binding_indices.keys() & release.exercises.keys()
    defines_other_exercises = defined_exercises > {candidate.name}
    is_function = defines_other_exercises or not isinstance(candidate.statement.node, ast.Assign)
    return (
        not candidate.returns_nothing,
        not candidate.source.is_quoted,
        is_function,
        _get_recency(candidate, submission),
        not candidate.error,
    )


def _get_recency(candidate: SolutionCandidate, submission: ParsedSubmission) -> int:
    return submission.recency[submission.get_file_name(candidate)]


def _select_top_ranked(
    answers: Mapping[str, AnswerT], ranks: Mapping[str, Any], key: Callable[[AnswerT], object]
) -> dict[str, AnswerT]:
    """Return the `answers` with the highest value in `ranks`, deduplicated by `key`."""
    highest_rank = max(ranks[name] for name in answers)
    names_by_key: dict[object, str] = {}
    for name, answer in answers.items():
        if ranks[name] == highest_rank:
            names_by_key.setdefault(key(answer), name)
    return {name: answers[name] for name in names_by_key.values()}
