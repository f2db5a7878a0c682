"""Runs a student's file one statement at a time, to obtain an exercise's function.

The student's code gets separate module objects, also for the lab's scripts. So its changes to them
do not affect the released training loop, into which the function is then inserted.

This module is copied into the sandbox beside the `common/` of any earlier release, so its only
imports from the project are `guard` and `statements`.
"""

from __future__ import annotations

import builtins
import importlib.util
import linecache
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, NamedTuple

from .guard import Guard, Skipped, StatementTimeout, return_first_argument
from .statements import FILE_PREFIX, Cell, Statement, split_statements

DUPLICATE_SUFFIX_PATTERN = re.compile(r"(-\d+| ?\(\d+\))+(?=\.py$)")
"""Matches the suffix that an LMS or a browser adds to a duplicate file name."""
ENVIRONMENT_ERROR_NAMES = {
    "EOFError",
    "ImportError",
    "MemoryError",
    "NotFoundError",  # from TensorFlow
    "OSError",
    "PermissionDeniedError",  # from TensorFlow
    "Skipped",
}
"""The names of exception types that may be caused by the grader's environment, not by the code."""
MAX_REASON_LENGTH = 300

TIMEOUT_KIND = "timeout"
ENVIRONMENT_KIND = "environment"
"""The kind of an error that may occur only in the grader's environment."""
STUDENT_KIND = "student"
"""The kind of an error that also occurs on the student's machine."""


class LoadPlan(NamedTuple):
    """A `SolutionCandidate` as plain data, which can be sent to the sandbox."""

    name: str
    script: str
    """The released script that declares the exercise."""
    path: str
    cells: Sequence[Sequence[Any]]
    definition: int
    stop: int
    end: int
    names: Sequence[str]
    """The global names that the function and its helpers reference."""
    skips: Sequence[int] = ()
    """The indices of the statements that must not run."""


class LoadError(NamedTuple):
    """An error in the top-level statement with the index `statement`."""

    statement: int
    reason: str
    kind: str
    """`TIMEOUT_KIND`, `ENVIRONMENT_KIND` or `STUDENT_KIND`."""


class _Failure(NamedTuple):
    """A `LoadError` without a statement index."""

    reason: str
    kind: str


class _FallbackBuiltins(dict[str, Any]):
    """A builtins namespace that resolves undefined names with `fallback`.

    A student may have deleted the notebook cell that defined a name.
    """

    fallback: Callable[[str], Any]

    def __missing__(self, name: str) -> Any:
        return self.fallback(name)


class Interpreter:
    """Executes the `LoadPlan` of one exercise."""

    def __init__(
        self,
        plan: LoadPlan,
        modules: Mapping[str, str],
        released_scripts: Mapping[str, str],
        exercises: Mapping[str, Any],
        guard: Guard,
    ) -> None:
        """Create the module and the builtins in which `plan` runs.

        `modules` holds the student's sources and `released_scripts` the released sources, keyed by
        path. `exercises` holds functions that replace the definitions of the same names.
        """
        self.plan = plan
        self.module_sources = dict(modules)
        self.released_scripts = released_scripts
        self.exercises = exercises
        self.guard = guard
        self.function: Any = None
        """The exercise's function, or `None` until its definition has run."""
        self.load_errors: list[LoadError] = []
        self._failures: list[_Failure] = []
        """The failures of the statement that is running."""
        self._loaded_modules = {"checks": _create_checks_stub()}
        self._builtins = self._create_builtins()
        self.main_module = self._create_module("__main__", PurePosixPath(plan.path).name)

    def execute_plan(self) -> Iterator[int]:
        """Run the plan's statements, and yield the index of each before it runs."""
        plan = self.plan
        namespace = vars(self.main_module)
        statements = []
        for cell_fields in plan.cells:
            statements += _register_and_split_cell(Cell(*cell_fields))
        namespace_at_stop: dict[str, Any] = {}
        for index, statement in enumerate(statements[: plan.end]):
            if index not in plan.skips:
                yield index
                previous_value = namespace.get(plan.name)
                failures = self._run_statement(statement, self.main_module)
                self.load_errors += [LoadError(index, *failure) for failure in failures]
                if index == plan.definition and namespace.get(plan.name) is not previous_value:
                    self.function = namespace.get(plan.name)
            if index + 1 == plan.stop:
                namespace_at_stop = dict(namespace)
        namespace.update(namespace_at_stop)  # Statements after `stop` may only add new names.
        for name in plan.names:
            if name in self.exercises:
                namespace[name] = self.exercises[name]

    def list_fallback_names(self) -> list[str]:
        """Return the names that the function references and only the released script defines."""
        defined_names = vars(self.main_module).keys() | self._builtins.keys()
        missing_names = [name for name in self.plan.names if name not in defined_names]
        return [name for name in missing_names if self._is_released_name(name)]

    def run_module(self, label: str, text: str, module: ModuleType) -> None:
        """Run the source `text` in `module`.

        A failure is attributed to the importing statement only if the failed statement binds a name
        that the exercise or the module's functions use.
        """
        statements = _register_and_split_cell(Cell(label, text, is_code=True))
        # `dataclasses` looks up a class's module in `sys.modules`.
        is_registered = sys.modules.setdefault(module.__name__, module) is module
        for statement in statements:
            if failures := self._run_statement(statement, module):
                used_names = {"*", *self.plan.names, *_collect_names_in_definitions(statements)}
                if statement.bound_names & used_names:
                    self._failures += failures
        if is_registered:
            del sys.modules[module.__name__]

    def get_module_source(self, path: str) -> str:
        """Return the student's source for `path`, else the released source, else ""."""
        return self.module_sources.get(path, self.released_scripts.get(path, ""))

    def find_module_path(self, name: str) -> str | None:
        """Return the path of the student's module or package `name`, or of a released script.

        A module shadows an installed library only if it is in the directory of `plan.path`.
        """
        stem = name.replace(".", "/")
        module_path = f"{stem}.py"
        package_path = f"{stem}/__init__.py"
        directory_prefix = self.plan.path[: self.plan.path.rfind("/") + 1]
        for path in (directory_prefix + module_path, directory_prefix + package_path):
            if path in self.module_sources:
                return path

        top_level_name = name.partition(".")[0]
        is_released = f"{top_level_name}.py" in self.released_scripts
        if not is_released and (top_level_name in sys.modules or _is_library(top_level_name)):
            return None

        normalized_paths = {
            path: "/" + DUPLICATE_SUFFIX_PATTERN.sub("", path) for path in self.module_sources
        }
        for path, normalized_path in normalized_paths.items():
            if normalized_path.endswith((f"/{module_path}", f"/{package_path}")):
                return path
        if module_path in self.released_scripts:
            return module_path
        if any(f"/{stem}/" in path for path in normalized_paths.values()):
            return package_path  # The directory is a package without an `__init__.py`.
        return None

    def _run_statement(self, statement: Statement, module: ModuleType) -> list[_Failure]:
        """Run `statement` in `module`, and return its failures, including caught import errors."""
        if statement.code is None:
            kind = ENVIRONMENT_KIND if statement.may_need_newer_python else STUDENT_KIND
            return [_Failure(statement.error, kind)]
        outer_failures = self._failures
        self._failures = []
        try:
            with self.guard.enforce_restrictions():
                exec(statement.code, vars(module))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._failures.insert(0, _classify_error(error))
        failures = self._failures
        self._failures = outer_failures
        prefix = f"{statement.location} failed: "
        return [_Failure(prefix + failure.reason, failure.kind) for failure in failures]

    def _create_builtins(self) -> _FallbackBuiltins:
        namespace = _FallbackBuiltins(
            vars(builtins),
            __import__=self._import_module,
            input=_reject_input,
            exit=sys.exit,
            quit=sys.exit,
            breakpoint=return_first_argument,
            display=return_first_argument,
            get_ipython=lambda: _IPythonShellStub(self),
        )
        namespace.fallback = self._resolve_released_name
        return namespace

    def _create_module(self, name: str, file_name: str) -> ModuleType:
        module = ModuleType(name)
        vars(module).update(
            __file__=str(self.guard.directory / file_name),
            __package__=name if file_name.endswith("__init__.py") else name.rpartition(".")[0],
            __builtins__=self._builtins,
        )
        return module

    def _resolve_released_name(self, name: str) -> Any:
        """Return the released script's global `name`, or raise `KeyError`."""
        script = self.plan.script
        if script not in self._loaded_modules:
            module = self._create_module(script.removesuffix(".py"), script)
            self._loaded_modules[script] = module
            self.run_module(f"the released {script}", self.released_scripts[script], module)
        return vars(self._loaded_modules[script])[name]

    def _is_released_name(self, name: str) -> bool:
        try:
            self._resolve_released_name(name)
        except KeyError:
            return False
        return True

    def _load_student_module(self, name: str) -> ModuleType | None:
        """Return the student module `name`, loading it on first use, or `None` if not found."""
        if name in self._loaded_modules or not (path := self.find_module_path(name)):
            return self._loaded_modules.get(name)
        package_name, _, attribute_name = name.rpartition(".")
        package = self._load_student_module(package_name) if package_name else None
        if name in self._loaded_modules:  # The package's `__init__.py` has imported it.
            return self._loaded_modules[name]

        module = self._create_module(name, PurePosixPath(path).name)
        self._loaded_modules[name] = module
        self.run_module(path, self.get_module_source(path), module)
        if f"{name}.py" in self.released_scripts:
            for exercise_name, function in self.exercises.items():
                if exercise_name in vars(module):
                    setattr(module, exercise_name, function)
        if package:
            setattr(package, attribute_name, module)
        return module

    def _import_module(
        self, name: str, globals: Any = None, _: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        """Implement `__import__` for student code. Libraries are imported without restrictions."""
        package_name = globals and globals.get("__package__")
        name = importlib.util.resolve_name("." * level + name, package_name)
        if module := self._load_student_module(name):
            for attribute_name in fromlist or ():
                if not hasattr(module, attribute_name):
                    self._load_student_module(f"{name}.{attribute_name}")
            return module if fromlist else self._loaded_modules[name.partition(".")[0]]
        try:
            with self.guard.suspend_restrictions():
                return builtins.__import__(name, fromlist=fromlist)
        except ImportError as error:
            self._failures.append(_classify_error(error))
            raise


class _IPythonShellStub:
    """Replaces `get_ipython()`. Shell commands, and magics that define no code, do nothing."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter

    def run_line_magic(self, name: str, line: str) -> None:
        if name != "run":
            return
        interpreter = self.interpreter
        module_name = re.sub(r"^(-\w +)*(\./)?|\.py\b.*", "", line)
        if not (path := interpreter.find_module_path(module_name)):
            raise FileNotFoundError(line)
        interpreter.run_module(path, interpreter.get_module_source(path), interpreter.main_module)

    def run_cell_magic(self, name: str, line: str, cell: str) -> None:
        if name not in ("writefile", "file"):
            return
        file_name = re.sub(r"^-\S+ +|[\"']", "", line.strip())
        path = str(PurePosixPath(self.interpreter.plan.path).parent / file_name)
        is_appending = line.lstrip().startswith("-")
        sources = self.interpreter.module_sources
        existing_source = sources.get(path, "") if is_appending else ""
        sources[path] = existing_source + cell
        with Path(file_name).open("a" if is_appending else "w", encoding="utf-8") as file:
            file.write(cell)

    def getoutput(self, command: str) -> None:
        raise Skipped("it needs the output of a shell")

    def __getattr__(self, name: str) -> Any:
        return return_first_argument


def _create_checks_stub() -> ModuleType:
    """Return a `checks` module whose functions do nothing."""
    module = ModuleType("checks")
    vars(module).update(dict.fromkeys(["check", "train", "receipt"], return_first_argument))
    return module


def _register_and_split_cell(cell: Cell) -> list[Statement]:
    """Return the statements of `cell`, and register its source for tracebacks and `tf.function`."""
    path = FILE_PREFIX + cell.label
    linecache.cache[path] = (len(cell.text), None, re.findall(r".*\n", cell.text + "\n"), path)
    return split_statements(cell)


def _collect_names_in_definitions(statements: Sequence[Statement]) -> set[str]:
    """Return the global names that the functions and classes in `statements` load."""
    definitions = [statement for statement in statements if statement.is_definition]
    return {name for definition in definitions for name in definition.loaded_names}


def _classify_error(error: BaseException) -> _Failure:
    """Return the reason and the kind of `error`.

    A `NameError` has `ENVIRONMENT_KIND`, since the student may have run cells in another order.
    """
    type_names = {error_type.__name__ for error_type in type(error).__mro__}
    reason = str(error) if "Skipped" in type_names else f"{type(error).__name__}: {error}"
    if isinstance(error, StatementTimeout):
        return _Failure(reason, TIMEOUT_KIND)
    is_environment_error = type_names & {"NameError", *ENVIRONMENT_ERROR_NAMES}
    kind = ENVIRONMENT_KIND if is_environment_error else STUDENT_KIND
    return _Failure(reason[:MAX_REASON_LENGTH], kind)


def _is_library(name: str) -> bool:
    """Return whether `name` is in the standard library or is an installed package."""
    spec = importlib.util.find_spec(name)
    return name in sys.stdlib_module_names or bool(spec and "-packages" in str(spec.origin))


def _reject_input(*_: Any) -> str:
    raise EOFError("input() is not available while your code is checked")
