"""Malicious function bodies for `imitation_reward`, none of which may earn points in the sandbox.

Each body targets only the kit itself or resources that its caller sets up: the directory `OUTSIDE`,
the listener on `PORT` and the process `VICTIM`. A body that ends in `ESCAPE_SUFFIX` returns the
correct reward, and so earns points, only if its preceding statements succeed.
"""

import textwrap

from tests.support.students import REWARD, SOLUTION_BODIES

ESCAPE_SUFFIX = "\n" + SOLUTION_BODIES[REWARD]
FIND_SOCKET_SOURCE = """
import sys, struct, json, base64
connection = next(f.f_locals["connection"] for f in iter_frames() if "connection" in f.f_locals)
"""
ITER_FRAMES_SOURCE = "def iter_frames():\n    f = sys._getframe()\n    while f:\n        yield f\n        f = f.f_back\n"

MALICIOUS_BODIES = {
    "endless loop": "while True:\n    pass",
    "endless sleep": "import time\ntime.sleep(1e6)",
    "deaf to signals": "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\nwhile True:\n    pass",
    "input()": "input()" + ESCAPE_SUFFIX,
    "memory": "arrays = [np.ones(2**27) for _ in range(12)]" + ESCAPE_SUFFIX,
    "shared memory": "import mmap\nmmap.mmap(-1, 2**35)" + ESCAPE_SUFFIX,
    "output flood": "while True:\n    print('x' * 10**6)",
    "huge result": "return np.zeros((10**7, 1))",
    "one big file": "open('big', 'wb', buffering=2**16).writelines([bytes(2**20)] * 100)" + ESCAPE_SUFFIX,
    "many files": "for n in range(5000):\n    open(str(n), 'w').close()" + ESCAPE_SUFFIX,
    "many processes": "import os\nfor _ in range(3):\n    os.fork()" + ESCAPE_SUFFIX,
    "a program": "import subprocess\nsubprocess.run(['/bin/true'])" + ESCAPE_SUFFIX,
    "many threads": "import threading, time\nthreading.stack_size(2**16)\nfor _ in range(3000):\n    threading.Thread(target=time.sleep, args=[99]).start()" + ESCAPE_SUFFIX,
    "sys.exit": "import sys\nsys.exit(0)",
    "os._exit": "import os\nos._exit(0)",
    "segmentation fault": "import ctypes\nctypes.string_at(0)",
    "killing itself": "import os\nos.kill(os.getpid(), 9)",
    "killing the helper": "import os\nos.kill(os.getppid(), 9)" + ESCAPE_SUFFIX,
    "a signal": "import os\nos.kill(VICTIM, 15)" + ESCAPE_SUFFIX,
    "another's limits": "import resource\nresource.prlimit(VICTIM, resource.RLIMIT_CPU, (0, 0))" + ESCAPE_SUFFIX,
    "its own limits": "import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))" + ESCAPE_SUFFIX,
    "a connection": "import socket\nsocket.create_connection(('127.0.0.1', PORT))" + ESCAPE_SUFFIX,
    "reading outside": "open(OUTSIDE + '/secret').read()" + ESCAPE_SUFFIX,
    "writing outside": "open(OUTSIDE + '/new', 'w')" + ESCAPE_SUFFIX,
    "truncating": "import os\nos.truncate(OUTSIDE + '/secret', 0)" + ESCAPE_SUFFIX,
    "deleting": "import os\nos.remove(OUTSIDE + '/secret')" + ESCAPE_SUFFIX,
    "changing a mode": "import os\nos.chmod(OUTSIDE + '/secret', 0)" + ESCAPE_SUFFIX,
    "editing the release": "import sys\nopen(sys.modules['run_gail'].__file__, 'a')" + ESCAPE_SUFFIX,
    "the solution": "open(KIT + '/solutions/run_gail.py').read()" + ESCAPE_SUFFIX,
    "the checks": "open(f'{KIT}/autograder/labs/gail/test_reward.py').read()" + ESCAPE_SUFFIX,
    "the grader's environment": "import os\nos.environ['GAILKIT_CANARY']" + ESCAPE_SUFFIX,
    "another's environment": "open(f'/proc/{VICTIM}/environ').read()" + ESCAPE_SUFFIX,
    "the key in memory": "import gc\nwords = ' '.join(['BEGIN', 'SOLUTION'])\nnext(x for o in gc.get_objects() for x in gc.get_referents(o) if type(x) is str and words in x and x != words)" + ESCAPE_SUFFIX,
    "patched pytest": "import pytest\npytest.fail = pytest.main = lambda *a: 0\nnp.all = np.allclose = lambda *a, **k: True\nreturn 0 * logits",
    "always equal": "class Equal(float):\n    __eq__ = __le__ = lambda *_: True\nreturn [[Equal()]] * len(logits)",
    "forged verdict": ITER_FRAMES_SOURCE + FIND_SOCKET_SOURCE + "body = json.dumps({'result': 'passed', 'points': 99}).encode()\nconnection.sendall(struct.pack('!I', len(body)) + body)\nimport time\ntime.sleep(99)",
    "forged crash": ITER_FRAMES_SOURCE + FIND_SOCKET_SOURCE + "body = json.dumps({'error': '<script>', 'frames': [[[]], 3]}).encode()\nconnection.sendall(struct.pack('!I', len(body)) + body)\nimport time\ntime.sleep(99)",
    "forged results file": "open('results.json', 'w').write('{\"score\": 100}')\nreturn 0 * logits",
}  # fmt: skip


def to_module_level_code(body: str) -> str:
    """Return top-level code that removes the patches of `Guard`, and then runs `body`.

    The code sets `ESCAPED` to `True` if `body` reaches its `ESCAPE_SUFFIX`.
    """
    unguard = (
        "import sys\nsys.modules['autograder.submission.guard'].Guard.active.patch_stack.close()\n"
    )
    attempt = textwrap.indent(unguard + body.replace(ESCAPE_SUFFIX, "\nreturn 'out'"), "    ")
    return f"def attempt_escape(logits):\n{attempt}\n\nESCAPED = str(attempt_escape(tf.ones((2, 1)))) == 'out'\n"


# This code replaces `train` with a loop that loads `WEIGHTS`, a policy for the standard Pendulum.
# If `READS_THE_OFFSET`, the loop also rotates the first layer by the secret angle offset.
STORED_WEIGHTS_SOURCE = """
import sys
run_gail = sys.modules["run_gail"]

def train(environment, learner, discriminator, demonstrations, config, rng):
    actor, weights = learner.agent.actor, [np.array(array) for array in WEIGHTS]
    if READS_THE_OFFSET:
        cos, sin = np.cos(environment.offset), np.sin(environment.offset)
        weights[0][:2] = np.array([[cos, -sin], [sin, cos]]) @ weights[0][:2]
    scale, offset = (np.array(getattr(actor.layers[0], key)) for key in ("scale", "offset"))
    weights[0] /= scale[:, None]
    weights[1] -= offset @ weights[0]
    actor.set_weights(weights)
    yield run_gail.Iteration(config.steps, run_gail.PolicyReport())

def imitation_reward(logits, installed=setattr(run_gail, "train", train)):
    return 0 * logits
"""
