"""Builds the instructor's packages for nbgrader and Gradescope. Both contain the answers."""

from __future__ import annotations

from autograder.grading.bundle import SEED_FILE, ReleaseBundle
from autograder.storage.archives import build_zip
from gailkit.release import templates
from gailkit.release.build import render_requirements
from gailkit.sources.labs import Lab
from gailkit.sources.plan import ReleasePlan

GRADING_PACKAGES = ("psutil", "py-landlock", "pyseccomp", "python-dateutil", "tomli", "tzdata")
"""The packages that the grader needs in addition to the students' requirements."""
GRADESCOPE_DIRECTORIES = ("autograder", "common")
GRADESCOPE_EXCLUDED_DIRECTORIES = ("autograder/labs/", "autograder/migrations/format_1_probes/")
"""The directories omitted from gradescope.zip, whose record.zip has the hidden tests and probes."""


def build_nbgrader_course(plan: ReleasePlan, bundle: ReleaseBundle) -> dict[str, bytes]:
    """Return the files of an nbgrader course directory, keyed by relative path.

    nbgrader does not strip solutions from `.py` files, so `source/` has the scripts with stubs.
    """
    assignment_directory = f"source/{bundle.assignment}"
    files = {f"{assignment_directory}/{path}": data for path, data in bundle.files.items()}
    for lab in plan.labs.values():
        notebook_path = f"{assignment_directory}/{lab.name}.ipynb"
        files[notebook_path] = _build_source_notebook(plan, bundle, lab)
    files["nbgrader_config.py"] = _read_package_file(plan, "nbgrader/nbgrader_config.py")
    files["hidden/gailkit_grades.py"] = _read_package_file(plan, "nbgrader/gailkit_grades.py")
    files["hidden/record.zip"] = bundle.to_zip()
    return files


def build_gradescope_zip(plan: ReleasePlan, bundle: ReleaseBundle) -> bytes:
    kit_directory = plan.sources.kit_directory
    files = {}
    for directory in GRADESCOPE_DIRECTORIES:
        for path in (kit_directory / directory).rglob("*.py"):
            relative_path = path.relative_to(kit_directory).as_posix()
            if not relative_path.startswith(GRADESCOPE_EXCLUDED_DIRECTORIES):
                files[relative_path] = path.read_bytes()
    for name in ("setup.sh", "run_autograder"):
        files[name] = _read_package_file(plan, f"gradescope/{name}")
    files["requirements.txt"] = render_requirements(plan, *GRADING_PACKAGES).encode()
    files[SEED_FILE] = bundle.files[SEED_FILE]
    files["record.zip"] = bundle.to_zip()
    return build_zip(files)


def _read_package_file(plan: ReleasePlan, path: str) -> bytes:
    """Return the file `gailkit/packages/{path}` in UTF-8, with normalized line endings."""
    return plan.sources.read_text(f"gailkit/packages/{path}").encode()


def _build_source_notebook(plan: ReleasePlan, bundle: ReleaseBundle, lab: Lab) -> bytes:
    """Return the students' notebook with the solutions and nbgrader's hidden tests added."""
    notebook = templates.build_notebook(plan, lab, bundle.release_id)
    cells = {cell.id: cell for cell in notebook.cells}
    for task in bundle.open_tasks:
        source, task_lab = plan.task_sources[task.name]
        if task.name in cells and (solution := source.render_solution_cell(task, task_lab)):
            cells[task.name].source = solution
        if points_cell := cells.get(f"{task.name}_points"):
            hidden_test = f'import gailkit_grades\ngailkit_grades.get_points("{task.name}")'
            points_cell.source += f"\n### BEGIN HIDDEN TESTS\n{hidden_test}\n### END HIDDEN TESTS"
    return templates.serialize_notebook(notebook).encode()
