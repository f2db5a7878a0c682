"""Code mutations that preserve each exercise's behaviour at the time when training starts.

A mutation takes the `builder`, the exercise's `name`, and a `suffix` that makes its names unique.
"""

from __future__ import annotations

from tests.support.students import EXERCISES
from tests.support.untidy.builder import (
    END_ANCHOR,
    PARAMETERS,
    TOP_ANCHOR,
    TRAINING_ANCHOR,
    SubmissionBuilder,
    indent_code,
)

IMPORTS = "import math\nimport numpy as np\nimport tensorflow as tf\n\n\n"


def _extract_helper(builder: SubmissionBuilder, name: str, callee: str) -> str:
    """Replace the body of exercise `name` with a call of `callee`, and return `callee`'s source."""
    body = builder.bodies[name]
    builder.bodies[name] = f"return {callee}({PARAMETERS[name]})"
    function_name = callee.rpartition(".")[2]
    return f"def {function_name}({PARAMETERS[name]}):\n{indent_code(body)}\n"


def _add_precondition(builder: SubmissionBuilder, name: str, condition: str) -> None:
    """Make the exercise `name` fail unless `condition` holds when it is called."""
    builder.bodies[name] = f"assert {condition}\n{builder.bodies[name]}"


def add_helper_above(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_before[name].append(_extract_helper(builder, name, f"my_{suffix}"))


def add_helper_below(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_after[name].append(_extract_helper(builder, name, f"my_{suffix}"))


def add_rebound_helper(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_before[name].append(_extract_helper(builder, name, f"value_{suffix}"))
    rebinding = f"value_{suffix} = np.zeros(3)\nprint(value_{suffix}[-1])"
    builder.cells_after[END_ANCHOR].append(rebinding)


def add_static_method_helper(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    method = "@staticmethod\n" + _extract_helper(builder, name, f"Tools{suffix}.compute")
    builder.cells_before[name].append(f"class Tools{suffix}:\n{indent_code(method)}")


def add_helper_module(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    text = IMPORTS + _extract_helper(builder, name, f"mine_{suffix}.compute")
    main_block = '\n\nif __name__ == "__main__":\n    print(input("Try: "))\n'
    builder.extra_files[f"mine_{suffix}.py"] = (text + main_block).encode()
    builder.cells_before[name].append(f"import mine_{suffix}")


def add_helper_package(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    text = IMPORTS + _extract_helper(builder, name, f"part_{suffix}")
    builder.extra_files[f"kit_{suffix}/parts.py"] = text.encode()
    builder.extra_files[f"kit_{suffix}/__init__.py"] = b"from .parts import *\n"
    builder.cells_before[name].append(f"from kit_{suffix} import part_{suffix}")


def add_sys_path_helper(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    text = IMPORTS + _extract_helper(builder, name, f"far_{suffix}")
    builder.extra_files[f"src/lib_{suffix}.py"] = text.encode()
    import_code = f"import sys\nsys.path.append('src')\nfrom lib_{suffix} import *"
    builder.cells_before[name].append(import_code)


def add_writefile_helper(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    if name not in builder.script_exercises:
        text = IMPORTS + _extract_helper(builder, name, f"made_{suffix}")
        import_forms = [f"from cell_{suffix} import made_{suffix}", f"%run cell_{suffix}.py"]
        import_code = builder.rng.choice(import_forms)
        builder.cells_before[name] += [f"%%writefile cell_{suffix}.py\n{text}", import_code]


def add_rebound_constant(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_before[name].append(f"EPS_{suffix} = 0")
    _add_precondition(builder, name, f"EPS_{suffix} == 0")
    loop = f"for EPS_{suffix} in [1e-2, 1e-1]:\n    print(EPS_{suffix})"
    builder.cells_after[END_ANCHOR].append(loop)


def add_mutated_list(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_before[name].append(f"SCALES_{suffix} = []\nSCALES_{suffix}.append(1)")
    _add_precondition(builder, name, f"SCALES_{suffix} == [1]")
    builder.cells_after[END_ANCHOR].append(f"SCALES_{suffix}.append(2)")


def add_late_initialization(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_before[name].append(f"ready_{suffix} = None")
    _add_precondition(builder, name, f"ready_{suffix}")
    builder.cells_after[name].append(f"ready_{suffix} = True")


def add_global_setup(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    setup = f"def setup_{suffix}():\n    global flag_{suffix}\n    flag_{suffix} = True\n\n\nsetup_{suffix}()"
    builder.rng.choice([builder.cells_before, builder.cells_after])[name].append(setup)
    _add_precondition(builder, name, f"flag_{suffix}")


def add_settings_file(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.extra_files[f"settings_{suffix}.json"] = b'{"on": true}'
    builder.cells_before[name].append(
        f"import json\nwith open('settings_{suffix}.json') as f:\n    S_{suffix} = json.load(f)"
    )
    _add_precondition(builder, name, f"S_{suffix}['on']")


def add_script_path(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    if name in builder.script_exercises:
        builder.cells_before[name].append(
            f"from pathlib import Path\nHERE_{suffix} = Path(__file__).parent"
        )
        _add_precondition(builder, name, f"HERE_{suffix}.is_dir()")


def add_star_import(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_before[name].append("from string import *")
    _add_precondition(builder, name, "digits")


def add_decorator(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    decorator_body = (
        "@functools.wraps(f)\ndef wrapper(*arguments):\n    return f(*arguments)\nreturn wrapper"
    )
    builder.cells_before[name].append(
        f"import functools\n\n\ndef logged_{suffix}(f):\n{indent_code(decorator_body)}"
    )
    builder.prefixes[name] += f"@logged_{suffix}\n"


def add_cell_magic(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    if name not in builder.script_exercises:
        magic = builder.rng.choice(["%%time\n", "%%capture\n", "!echo hi\n", "%precision 3\n"])
        builder.prefixes[name] = magic + builder.prefixes[name]


def add_earlier_definition(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    builder.cells_before[name].insert(0, f"def {name}({PARAMETERS[name]}):\n    return 'first try'")


def add_later_definition(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    if builder.is_in_main_file(name):
        definition = f"def {name}({PARAMETERS[name]}):\n    return 0.0"
        rerun = (
            "train(run_gail, '--steps 512')" if builder.is_notebook else "main(Config(steps=512))"
        )
        builder.cells_after[END_ANCHOR] += [definition, rerun]


def rebind_exercise_name(builder: SubmissionBuilder, name: str, suffix: str) -> None:
    if builder.is_in_main_file(name):
        builder.cells_after[END_ANCHOR].append(f"{name} = np.ones(4)")


HELPER_MUTATIONS = (
    add_helper_above,
    add_helper_below,
    add_rebound_helper,
    add_static_method_helper,
    add_helper_module,
    add_helper_package,
    add_sys_path_helper,
    add_writefile_helper,
)
CONTEXT_MUTATIONS = (
    add_rebound_constant,
    add_mutated_list,
    add_late_initialization,
    add_global_setup,
    add_settings_file,
    add_script_path,
    add_star_import,
    add_decorator,
    add_cell_magic,
    add_earlier_definition,
    add_later_definition,
    rebind_exercise_name,
)
GENERAL_SNIPPETS = (
    "import os, sys, time\nprint(sys.version, os.getcwd())",
    "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.savefig('mine.png')\nplt.show()",
    "from scipy.special import expit\nprint(expit(0))",
    "import os\nos.makedirs('figures', exist_ok=True)",
    "import time\ntime.sleep(1)",
    "np.random.seed(0)\ntf.random.set_seed(0)",
    "tf.config.run_functions_eagerly(True)",
    "pairs = np.load('expert_data/expert_traj.npy')\nprint(pairs.shape)",
    "try:\n    import seaborn_absent\nexcept ImportError:\n    seaborn_absent = None",
    "with open('log.txt', 'a') as log:\n    log.write('started')",
    "import subprocess\nsubprocess.run(['echo', 'hi'])",
    "logits = tf.constant([[0.5], [-1.0]])\nloss = reward = student = None",
    "# A note to myself: remember to ask about task 3 on Monday.",
)
NOTEBOOK_SNIPPETS = (
    "%matplotlib inline\n%load_ext autoreload\n%autoreload 2",
    "%pip --version\n!echo unzip \\\n    student.zip",
    "if 'google.colab' in str(get_ipython()):\n    !pip install tensorflow\n    import os",
    "try:\n    from google.colab import drive\n    drive.mount('/content/drive')\nexcept ImportError:\n    pass",
    "%%bash\nls -l\necho done",
    "files = !ls\nnp.ones?",
    "%time total = sum(range(1000))",
    "import a_library_that_is_not_there",
    "def half_written(:\n    pass",
    "print(a_name_from_a_deleted_cell)",
    "name = input('Your name: ')",
    "train(run_gail, '--steps 512 --no-live-plot')",
    "from IPython.display import Markdown\ndisplay(Markdown('**hi**'))",
)  # fmt: skip
POST_TRAINING_SNIPPETS = (
    "curve = np.genfromtxt('runs/first/curve.csv', delimiter=',', names=True)",
    "input('Press enter to close')",
    "import sys\nsys.exit(0)",
    "tf = np = None",
)


def mutate_code(builder: SubmissionBuilder) -> None:
    """Apply random mutations to each exercise, and insert random unrelated snippets."""
    rng = builder.rng
    for suffix, name in zip("abc", EXERCISES, strict=True):
        mutations = builder.sample_mutations(HELPER_MUTATIONS, max_count=1)
        mutations += builder.sample_mutations(CONTEXT_MUTATIONS, max_count=2)
        for mutation in mutations:
            mutation(builder, name, suffix)

    snippets = GENERAL_SNIPPETS + NOTEBOOK_SNIPPETS if builder.is_notebook else GENERAL_SNIPPETS
    destinations = [
        builder.cells_after[TOP_ANCHOR],
        builder.cells_before[TRAINING_ANCHOR],
        builder.cells_after[TRAINING_ANCHOR],
    ]
    for _ in range(rng.randint(0, 4)):
        snippet = rng.choice(snippets)
        rng.choice(destinations).append(snippet)
        builder.applied_mutations.append(snippet)
    builder.cells_after[END_ANCHOR] += rng.sample(POST_TRAINING_SNIPPETS, rng.randint(0, 1))
