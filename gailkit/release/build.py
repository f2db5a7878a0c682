"""Builds the students' files from an allowlist, and the release bundle that records them."""

from __future__ import annotations

import json
from string import Template

from autograder.grading.bundle import SEED_FILE, ReleaseBundle
from autograder.grading.lab_files import select_recorded_files
from autograder.storage.digests import hash_data
from autograder.submission.release_outline import ReleaseOutline
from gailkit.release import templates
from gailkit.release.typeset import render_pdf
from gailkit.sources.imports import add_imported_modules, vendor_parser
from gailkit.sources.labs import to_source_path
from gailkit.sources.plan import ReleasePlan
from gailkit.sources.tree import STUDENT_TEMPLATE_DIRECTORY

COMMON_STUDENT_FILES = (
    *("pytest.ini", "submit.py"),
    *("checks/__init__.py", "checks/conftest.py", "checks/workspace.py", "checks/tools.py"),
    *("checks/kernel.py", "checks/notebook.py", "checks/test_submission.py"),
)
"""The files of `STUDENT_TEMPLATE_DIRECTORY` that every release includes."""
STUDENT_PACKAGES = (
    *("tensorflow", "tensorflow-cpu", "keras", "ml-dtypes", "numpy", "gymnasium", "matplotlib"),
    *("pillow", "rich", "tyro", "pytest", "beautifulsoup4"),
    *("nbformat", "odfdo", "python-docx", "striprtf", "pydantic", "platformdirs"),
    "ipython>=7.34",  # Not pinned, because Colab fails if its IPython is replaced.
)
"""The packages that every student installs, at the versions in the kit's requirements.txt."""
ASSIGNMENT_RULE_KEYS = {"due", "pass_mark", "minimum"}


def build_bundle(plan: ReleasePlan, secret: str = "") -> ReleaseBundle:
    """Build the release bundle in memory. The caller must scan its `files` for leaks."""
    files = _build_support_files(plan)
    release_id = _compute_release_id(plan, files)
    editable_files = _build_editable_files(plan, release_id)
    files |= editable_files
    files["handout.pdf"] = render_pdf(plan, include_secrets=False)

    bundle = ReleaseBundle(
        **plan.assignment.model_dump(include=ASSIGNMENT_RULE_KEYS),
        **plan.course.model_dump(include={"time_zone", "show_rubric"}),
        course=plan.course.name,
        name=plan.name,
        column=plan.assignment.column,
        late=plan.assignment.late,
        second_attempt=plan.assignment.second_attempt,
        release_id=release_id,
        all_tasks=plan.all_tasks,
        editable=list(editable_files),
        secret_seed=int(hash_data([secret, plan.name])[:15], 16),
        checks=_select_hidden_files(plan),
        files=files,
    )
    files["checks/released.json"] = _serialize_outline(bundle.outline)
    return bundle.with_fields(files=files)


def render_requirements(plan: ReleasePlan, *extra_packages: str) -> str:
    """Return a requirements.txt for `STUDENT_PACKAGES`, `extra_packages` and the released labs.

    A package has the version in gailkit's lock file, or is listed as given if it is not pinned.
    """
    packages = [*STUDENT_PACKAGES, *extra_packages]
    for lab in plan.released_labs.values():
        packages += lab.source.requirements
    lock_file = plan.sources.read_packaged_file("requirements.txt", "gailkit/pins.txt")
    pins = [line for line in lock_file.splitlines() if line.partition("==")[0] in packages]
    pinned_packages = {line.partition("==")[0] for line in pins}
    unpinned_packages = [name for name in dict.fromkeys(packages) if name not in pinned_packages]
    return "".join(f"{line}\n" for line in [*pins, *unpinned_packages])


def _get_stub_scripts(plan: ReleasePlan) -> dict[str, str]:
    return {lab.script: lab.stub.text for lab in plan.released_labs.values()}


def _encode_texts(texts: dict[str, str]) -> dict[str, bytes]:
    return {path: text.encode() for path, text in texts.items()}


def _compute_release_id(plan: ReleasePlan, support_files: dict[str, bytes]) -> str:
    """Return the release id: 12 hex digits of a hash of the release's public contents.

    No solution or secret affects the id.
    """
    names = (plan.course.name, plan.name, plan.course.time_zone)
    rules = plan.assignment.model_dump(include=ASSIGNMENT_RULE_KEYS)
    tasks = [(task.name, task.points, task.prompt, task.limits) for task in plan.all_tasks]
    scripts = _get_stub_scripts(plan)
    return hash_data([names, rules, tasks, scripts, sorted(support_files.items())])[:12]


def _build_editable_files(plan: ReleasePlan, release_id: str) -> dict[str, bytes]:
    """Return the scripts, `answers.md` and the notebooks, keyed by released path.

    Each file contains `release_id`.
    """
    texts = {}
    for path, script in _get_stub_scripts(plan).items():
        texts[path] = f"{script}# gailkit release {release_id}\n"
    texts["answers.md"] = templates.render_answers_file(plan, release_id)
    for lab in plan.labs.values():
        notebook = templates.build_notebook(plan, lab, release_id)
        texts[f"{lab.name}.ipynb"] = templates.serialize_notebook(notebook)
    return _encode_texts(texts)


def _build_support_files(plan: ReleasePlan) -> dict[str, bytes]:
    """Return the files that students do not edit, except the handout, keyed by released path."""
    declared_paths = _list_declared_files(plan)
    texts = _collect_code_files(plan, [path for path in declared_paths if path.endswith(".py")])
    texts[SEED_FILE] = f"{plan.course.seed}\n"
    texts["README.md"] = _render_readme(plan)
    texts["requirements.txt"] = render_requirements(plan)

    data_files = {
        path: plan.sources.read_bytes(to_source_path(path))
        for path in declared_paths
        if path not in texts
    }
    if plan.course.demonstrations:
        # This import loads TensorFlow, which no other part of a release needs.
        from gailkit.release.demonstrations import build_demonstration_files

        demonstrations_path = plan.sources.course_directory / plan.course.demonstrations
        data_files |= build_demonstration_files(demonstrations_path)
    return data_files | plan.figures | _encode_texts(texts)


def _list_declared_files(plan: ReleasePlan) -> list[str]:
    """Return the released paths that the labs and their tasks list in `files`."""
    paths = []
    for lab in plan.released_labs.values():
        paths += lab.source.files
    for source, _ in plan.task_sources.values():
        paths += source.files
    return paths


def _collect_code_files(plan: ReleasePlan, module_paths: list[str]) -> dict[str, str]:
    """Return the source code of the released support modules, keyed by released path.

    These are the self-checks, `module_paths`, and the transitive imports of both and of the labs'
    scripts.
    """
    sources = plan.sources
    texts = {
        path: sources.read_text(f"{STUDENT_TEMPLATE_DIRECTORY}/{path}")
        for path in COMMON_STUDENT_FILES
    }
    for lab in plan.released_labs.values():
        if any(task.lab == lab.name for task in plan.all_tasks):
            self_checks = sources.read_text(f"{lab.directory}self_checks.py")
            texts[f"checks/test_{lab.name}.py"] = self_checks
    for path in module_paths:
        texts[path] = sources.read_text(to_source_path(path))
    scripts = _get_stub_scripts(plan)
    texts = vendor_parser(add_imported_modules(texts | scripts, sources))
    return {path: text for path, text in texts.items() if path not in scripts}


def _render_readme(plan: ReleasePlan) -> str:
    train_commands = []
    reading_paths = []
    for lab in plan.labs.values():
        train_commands.append(f"python3 {lab.script}    # train")
        reading_paths += [lab.script, *lab.source.reading]
    numbered_paths = enumerate(dict.fromkeys(reading_paths), 1)
    template = Template(plan.sources.read_text(f"{STUDENT_TEMPLATE_DIRECTORY}/README.md"))
    return template.substitute(
        course=templates.escape_markdown(plan.course.name),
        train="\n".join(train_commands),
        reading="\n".join(f"{number}. `{path}`" for number, path in numbered_paths),
    )


def _select_hidden_files(plan: ReleasePlan) -> dict[str, bytes]:
    """Return the hidden tests, probes and reference data, keyed by path in `autograder/labs/`."""
    files = select_recorded_files(plan.read_hidden_files())
    if not plan.course.demonstrations:
        return files
    # `reference_band.json` is valid only for the default demonstrations.
    return {path: data for path, data in files.items() if not path.endswith("/reference_band.json")}


def _serialize_outline(outline: ReleaseOutline) -> bytes:
    """Return `checks/released.json`, from which the self-checks rebuild `outline`."""
    document = {
        "tasks": [task._asdict() for task in outline.tasks],
        "texts": outline.texts,
        "digests": dict(sorted(outline.digests.items())),
    }
    return f"{json.dumps(document, indent=1)}\n".encode()
