"""The command `gailkit release`, which builds, verifies and writes a course's releases."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import tyro

from autograder.grading.bundle import ReleaseBundle, read_bundles
from autograder.storage.archives import build_zip
from common.errors import KitError
from common.files import write_atomically
from common.labs import KIT_ROOT
from gailkit.release import templates, verification
from gailkit.release.build import build_bundle
from gailkit.release.leaks import require_no_leaks
from gailkit.release.packages import build_gradescope_zip, build_nbgrader_course
from gailkit.release.typeset import render_pdf
from gailkit.sources.compatibility import require_resolvable_imports
from gailkit.sources.course import (
    Course,
    get_course_directory,
    get_or_create_secret,
    get_releases_directory,
    read_course,
)
from gailkit.sources.imports import unvendor_parser
from gailkit.sources.plan import ReleasePlan
from gailkit.sources.tree import SourceTree

TOP_LEVEL_PATHS = ("common/", "expert_data/", "handout.pdf")
"""The released path prefixes that `assignment/` omits, because the repository root has them."""


@dataclass(frozen=True)
class ReleaseConfig:
    """Write the files to release or, without --out, regenerate a checkout's assignment/."""

    assignment: tyro.conf.Positional[str | None] = None
    """One of the course's [assignments]. By default, all of them are released."""
    out: Path | None = None
    """The directory for student.zip and the instructor's files. Each of the course's
    [assignments] gets a subdirectory."""
    course: Path | None = None
    """The path of the course's settings. The default is ./course.toml, if it exists."""
    prove: bool = False
    """First run and grade the solution of every lab, not only of those that the course changes."""


def prepare_release(
    course: Course,
    sources: SourceTree | None = None,
    assignment_name: str | None = None,
    secret: str = "",
) -> tuple[ReleasePlan, ReleaseBundle]:
    """Build a release in memory, and raise `KitError` if a student file would leak an answer."""
    plan = ReleasePlan(course, sources or SourceTree(), assignment_name)
    bundle = build_bundle(plan, secret)
    require_no_leaks(plan, bundle.files)
    return plan, bundle


def build_checkout_files(plan: ReleasePlan, bundle: ReleaseBundle) -> dict[str, bytes]:
    """Return the generated files that Git tracks, keyed by path relative to the repository root.

    Unlike student.zip, `assignment/` imports `common` and the submission parser from the kit.
    """
    files = {
        f"assignment/{path}": data
        for path, data in unvendor_parser(bundle.files).items()
        if not path.startswith(TOP_LEVEL_PATHS)
    }
    files["handout.pdf"] = bundle.files["handout.pdf"]
    model_answers = templates.render_answers_file(plan, bundle.release_id, with_solutions=True)
    files["solutions/answers.md"] = model_answers.encode()
    return files


def write_files_atomically(directory: Path, files: dict[str, bytes]) -> None:
    for path, data in files.items():
        write_atomically(directory / path, data)


def run_release_command(config: ReleaseConfig) -> None:
    course = read_course(config.course)
    sources = SourceTree(get_course_directory(config.course))
    if config.out is None:
        _regenerate_checkout(course, sources, config.assignment)
        return

    # Check imports first, because later steps report an outdated lab copy with less clear errors.
    require_resolvable_imports(sources)
    secret = get_or_create_secret(config.course)
    assignment_names = [config.assignment]
    if course.assignments and not config.assignment:
        assignment_names = list(course.assignments)

    releases = [prepare_release(course, sources, name, secret) for name in assignment_names]
    for plan, bundle in releases:
        _verify_release(plan, bundle, run_all_labs=config.prove)
    for plan, bundle in releases:
        output_directory = config.out / (plan.name or "")
        _write_release(plan, bundle, output_directory, get_releases_directory(config.course))


def _regenerate_checkout(course: Course, sources: SourceTree, assignment_name: str | None) -> None:
    is_checkout = (KIT_ROOT / "Makefile").exists()
    if not is_checkout or sources.course_directory.resolve() != KIT_ROOT:
        raise KitError("Name the release's output directory with --out.")
    plan, bundle = prepare_release(course, sources, assignment_name)
    write_files_atomically(KIT_ROOT, build_checkout_files(plan, bundle))
    print(f"Regenerated assignment/ and handout.pdf in {KIT_ROOT}")


def _verify_release(plan: ReleasePlan, bundle: ReleaseBundle, *, run_all_labs: bool) -> None:
    """Run and grade the labs that the course overrides, or all labs if `run_all_labs`.

    The solutions of the remaining labs are graded without training.
    """
    labs = list(plan.labs.values()) if run_all_labs else verification.list_changed_labs(plan)
    if labs:
        print(f"Verifying the solution and the stubs of: {', '.join(lab.name for lab in labs)}.")
        verification.verify_labs(plan, bundle, labs)
    if len(labs) < len(plan.labs):
        verification.require_full_points(plan, bundle)


def _write_release(
    plan: ReleasePlan, bundle: ReleaseBundle, output_directory: Path, releases_directory: Path
) -> None:
    bundle = bundle.with_related_releases(read_bundles(releases_directory))
    bundle_zip = bundle.to_zip()
    outputs = {
        "student.zip": build_zip(bundle.files),
        "key.pdf": render_pdf(plan, include_secrets=True),
        "gradescope.zip": build_gradescope_zip(plan, bundle),
    }
    for path, data in build_nbgrader_course(plan, bundle).items():
        outputs[f"nbgrader/{path}"] = data
    outputs["record.zip"] = bundle_zip

    bundle_path = releases_directory / f"{bundle.release_id}.zip"
    write_atomically(bundle_path, bundle_zip)
    write_files_atomically(output_directory, outputs)
    student_zip_path = output_directory / "student.zip"
    print(f"Release {bundle.release_id}: {len(bundle.tasks)} tasks, {bundle.max_score:g} points.")
    print(f"Give students only {student_zip_path}. The other files contain the answers.")
    print(f"Grading uses the release bundle {bundle_path}. Keep it; record.zip is a copy.")
