"""nbgrader's settings for a course directory that `gailkit release` wrote."""

import os
from pathlib import Path

c = get_config()  # type: ignore[name-defined]  # noqa: F821
course_directory = Path(__file__).resolve().parent

c.CourseDirectory.course_id = "gailkit"
c.CourseDirectory.root = str(course_directory)
c.Execute.timeout = 900
c.OverwriteCells.add_missing_cells = True
# nbgrader would otherwise overwrite a student's scripts and answers with the released stubs.
c.Autograde.exclude_overwriting = {
    directory.name: ["answers.md", *(script.name for script in directory.glob("run_*.py"))]
    for directory in course_directory.glob("source/*")
}
# The hidden test cells import hidden/gailkit_grades.py, which is never released.
import_paths = [str(course_directory / "hidden"), os.getenv("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, import_paths))
