"""Makes `gailkit train --student ID` reproduce that student's run of the released files."""

from common import demonstrations, own_runs
from gailkit.sources.course import read_course


def apply_course_settings() -> None:
    """Set the course seed and the demonstrations from ./course.toml, as a release does."""
    course = read_course(None)
    own_runs.COURSE_SEED = course.seed
    if course.demonstrations:
        demonstrations.PENDULUM_EXPERT = course.demonstrations.resolve()
