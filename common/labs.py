"""Finds a lab's script and modules in the course (the working directory) or else in the kit."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

import tomli

from common.errors import KitError

KIT_ROOT = Path(__file__).resolve().parents[1]


def find_lab_directories(course_root: Path, kit_root: Path = KIT_ROOT) -> dict[str, Path]:
    """Return the lab directories, keyed by lab name. `course_root` overrides `kit_root`."""
    directories = {}
    for root in (kit_root, course_root):
        for config_path in root.glob("solutions/labs/*/lab.toml"):
            directories[config_path.parent.name] = config_path.parent
    return dict(sorted(directories.items()))


def get_first_lab() -> str:
    directories = find_lab_directories(Path.cwd())
    return min(directories, key=lambda lab: float(_read_lab_config(lab).get("position", "inf")))


def _read_lab_config(lab: str) -> dict[str, str]:
    directories = find_lab_directories(Path.cwd())
    if lab not in directories:
        raise KitError(f"There is no lab '{lab}'. The labs are: {', '.join(directories)}.")
    config_path = directories[lab] / "lab.toml"
    try:
        return tomli.loads(config_path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise KitError(f"Cannot read {config_path}: {error}") from error


def load_script(lab: str) -> ModuleType:
    """Import a lab's reference solution. Its modules are then importable from `labs.LAB`."""
    script = _read_lab_config(lab).get("script", "")
    for root in (KIT_ROOT, Path.cwd()):
        directory = str(root / "solutions")
        if directory not in sys.path:
            sys.path.insert(0, directory)
    return importlib.import_module(Path(script).stem)


def load_entry_module(name: str) -> ModuleType:
    """Import the lab's script if `name` is `LAB`, or the lab's module if `name` is `LAB.MODULE`.

    Raise `KitError` if the module does not exist or has no `main`.
    """
    script = load_script(name.partition(".")[0])
    if "." not in name:
        return script
    try:
        module = importlib.import_module(f"labs.{name}")
    except ModuleNotFoundError as error:
        raise KitError(f"Cannot run {name}: {error}.") from error
    if not hasattr(module, "main"):
        raise KitError(f"Cannot run {name}, since it has no `main`.")
    return module


def load_study(lab: str) -> ModuleType:
    directories = find_lab_directories(Path.cwd())
    labs = [name for name, directory in directories.items() if any(directory.glob("study*"))]
    if lab not in labs:
        raise KitError(f"Name a lab that has a study: {', '.join(labs)}.")
    load_script(lab)
    return importlib.import_module(f"labs.{lab}.study")
