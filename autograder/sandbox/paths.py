"""Lists the paths that a sandboxed process may read: Python and its libraries, but not gailkit."""

from __future__ import annotations

import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from common.labs import KIT_ROOT

KIT_DIRECTORIES = (
    "assignment",
    "autograder",
    "common",
    "expert_data",
    "gailkit",
    "solutions",
    "tests",
)
SYSTEM_PATHS = (
    *("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/share/zoneinfo"),
    *("/etc/ld.so.cache", "/etc/localtime", "/dev/urandom", "/dev/random"),
    *("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu", "/sys/devices/system/node"),
)


def get_import_paths() -> list[Path]:
    """Return the entries of `sys.path` that hold the standard library and installed packages."""
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    site_directories = [*site.getsitepackages(), site.getusersitepackages()]
    installed = {Path(directory).resolve() for directory in site_directories}
    entries = [Path(entry).resolve() for entry in sys.path if entry and Path(entry).is_dir()]
    return [
        entry
        for entry in dict.fromkeys(entries)
        if entry in installed
        or entry.name in ("site-packages", "dist-packages", "lib-dynload")
        or entry == standard_library
    ]


def list_readable_paths(private_paths: Sequence[Path]) -> list[str]:
    """Return the paths that the sandbox may read, excluding gailkit and `private_paths`.

    Landlock has no deny rules, so a parent of an excluded path is replaced by its other entries.
    """
    libraries = get_import_paths()
    # Another copy of gailkit may be installed in a library directory.
    kit_roots = [KIT_ROOT, *libraries, *Path(sysconfig.get_path("stdlib")).glob("*-packages")]
    secret_paths = [root / name for root in kit_roots for name in KIT_DIRECTORIES]
    secret_paths += private_paths
    if KIT_ROOT not in libraries:  # hide a whole checkout; its .venv is among `roots` below
        secret_paths.append(KIT_ROOT)
    hidden_paths = {path.resolve() for path in secret_paths if path.exists()}
    roots = [*libraries, *map(Path, SYSTEM_PATHS), Path(sys.base_prefix, "lib")]
    return sorted({str(path) for root in roots for path in _iter_allowed_paths(root, hidden_paths)})


def _iter_allowed_paths(
    path: Path, hidden_paths: set[Path], is_nested: bool = False
) -> Iterator[Path]:
    """Yield the largest subtrees of `path` that contain none of `hidden_paths`."""
    real_path = path.resolve()
    # A symbolic link inside a library directory may point anywhere, so its target is not allowed.
    if not real_path.exists() or real_path in hidden_paths or (is_nested and path.is_symlink()):
        return
    if any(hidden_path.is_relative_to(real_path) for hidden_path in hidden_paths):
        for child in real_path.iterdir():
            yield from _iter_allowed_paths(child, hidden_paths, is_nested=True)
    else:
        yield real_path
