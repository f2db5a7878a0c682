"""Sample answers to the `init` lab's exercises. Each replaces the body of one function."""

CLONING = "cloning_loss"
HEIGHT = "height_reward"
SPEED = "speed_reward"
STAGES = "run_stages"
WITH_ERRORS = "d = expert_actions - actions\nreturn "
LOOP = "total = 0\nfor stage in {}:\n    {}\n    total {} steps\nreturn {}"
STEP = "policy, steps = stage(policy)"

# Each entry is name: (exercise, body, a fragment of the expected diagnosis).
WRONG = {
    "mean over everything": (CLONING, WITH_ERRORS + "tf.reduce_mean(d**2)", "should add up"),
    "sum over everything": (CLONING, WITH_ERRORS + "tf.reduce_sum(d**2)", "sum over the batch"),
    "axes swapped": (CLONING, WITH_ERRORS + "tf.reduce_mean(tf.reduce_sum(d**2, 0))", "wrong way round"),
    "a half": (CLONING, WITH_ERRORS + "tf.nn.l2_loss(d) / d.shape[0]", "a half"),
    "distance": (CLONING, WITH_ERRORS + "tf.reduce_mean(tf.norm(d, axis=1))", "not its square"),
    "absolute errors": (CLONING, WITH_ERRORS + "tf.reduce_mean(tf.reduce_sum(abs(d), 1))", "absolute"),
    "square of the sum": (CLONING, WITH_ERRORS + "tf.reduce_mean(tf.reduce_sum(d, 1) ** 2)", "after adding"),
    "no square": (CLONING, WITH_ERRORS + "tf.reduce_mean(tf.reduce_sum(d, 1))", "Nothing is squared"),
    "negated": (CLONING, WITH_ERRORS + "-tf.reduce_mean(tf.reduce_sum(d**2, 1))", "wrong sign"),
    "a loss for each pair": (CLONING, WITH_ERRORS + "tf.reduce_sum(d**2, 1)", "one number"),
    "cloning in NumPy": (CLONING, WITH_ERRORS + "np.mean(np.sum(np.square(d), 1))", "no gradient"),
    "bare cosine": (HEIGHT, "return observations[..., 0]", "from -1 to 1"),
    "upside down": (HEIGHT, "return (1 - observations[..., 0]) / 2", "upside down"),
    "not halved": (HEIGHT, "return 1 + observations[..., 0]", "from 0 to 2"),
    "sine": (HEIGHT, "return (1 + observations[..., 1]) / 2", "sine"),
    "cosine twice": (HEIGHT, "return (1 + np.cos(observations[..., 0])) / 2", "not the angle"),
    "one leading axis": (HEIGHT, "return (1 + observations[:, 0]) / 2", "last axis"),
    "kept axis": (HEIGHT, "return (1 + observations[..., :1]) / 2", "less the last axis"),
    "the torso's height": (SPEED, "return observations[..., 0]", "torso's height"),
    "counted from 1": (SPEED, "return observations[..., 14]", "Count from 0"),
    "with x and y": (SPEED, "return observations[..., 15]", "along z"),
    "unsigned": (SPEED, "return np.abs(observations[..., 13])", "backwards"),
    "any direction": (SPEED, "return np.linalg.norm(observations[..., 13:15], axis=-1)", "any direction"),
    "squeezed": (SPEED, "return observations[..., 13:14].squeeze()", "less the last axis"),
    "first axis": (SPEED, "return observations[13]", "last axis"),
    "reversed": (STAGES, LOOP.format("stages[::-1]", STEP, "+=", "policy, total"), "reverse"),
    "always the first policy": (STAGES, LOOP.format("stages", "new, steps = stage(policy)", "+=", "new, total"), "Only the last stage counts"),
    "result dropped": (STAGES, LOOP.format("stages", "_, steps = stage(policy)", "+=", "policy, total"), "untrained"),
    "last steps": (STAGES, LOOP.format("stages", STEP, "=", "policy, total"), "last stage's steps"),
    "scale left behind": (STAGES, LOOP.format("stages", "new, steps = stage(policy)\n    policy = policy._replace(weights=new.weights)", "+=", "policy, total"), "scale"),
    "one short": (STAGES, LOOP.format("stages[:-1]", STEP, "+=", "policy, total"), "left out"),
    "called twice": (STAGES, LOOP.format("stages", "policy, steps = stage(policy)[0], stage(policy)[1]", "+=", "policy, total"), "more than once"),
    "return in the loop": (STAGES, "for stage in stages:\n    return stage(policy)", "inside the loop"),
    "not unpacked": (STAGES, "for stage in stages:\n    policy = stage(policy)\nreturn policy", "tuple in place of a Policy"),
    "results swapped": (STAGES, LOOP.format("stages", STEP, "+=", "total, policy"), "a Policy and then a number"),
    "needs a stage": (STAGES, "policy, total = stages[0](policy)\nfor stage in stages[1:]:\n    " + STEP + "\n    total += steps\nreturn policy, total", "IndexError"),
}  # fmt: skip

# Each entry is name: (exercise, body).
RIGHT = {
    "squared norm": (CLONING, WITH_ERRORS + "tf.reduce_mean(tf.norm(d, axis=-1) ** 2)"),
    "einsum": (CLONING, WITH_ERRORS + "tf.einsum('ij,ij->', d, d) / tf.cast(tf.shape(d)[0], d.dtype)"),
    "Keras's error, scaled": (CLONING, "return tf.keras.losses.MeanSquaredError()(expert_actions, actions) * actions.shape[1]"),
    "cloning with a print": (CLONING, "print(actions.numpy())\n" + WITH_ERRORS + "tf.reduce_sum(d * d) / len(d)"),
    "half angle": (HEIGHT, "return np.cos(np.arctan2(observations[..., 1], observations[..., 0]) / 2) ** 2"),
    "transposed": (HEIGHT, "return 0.5 + 0.5 * observations.T[0].T"),
    "height in TensorFlow": (HEIGHT, "return (tf.gather(observations, 0, axis=-1) + 1) / 2"),
    "in place": (HEIGHT, "observations += 1\nobservations /= 2\nreturn observations[..., 0]"),
    "from the end": (SPEED, "return np.take(observations, -14, axis=-1)"),
    "reshaped": (SPEED, "return observations.reshape(-1, 27)[:, 1 + 4 + 8].reshape(observations.shape[:-1])"),
    "recursion": (STAGES, "if not stages:\n    return policy, 0\nnew, steps = stages[0](policy)\nlast, rest = run_stages(new, stages[1:])\nreturn last, steps + rest"),
    "NumPy's sum": (STAGES, "counts = []\nfor i in range(len(stages)):\n    policy, steps = stages[i](policy)\n    counts.append(steps)\nreturn [policy, np.sum(counts)]"),
    "emptying the list": (STAGES, "total = 0.0\nwhile stages:\n    policy, steps = stages.pop(0)(policy)\n    total += steps\nreturn policy, total"),
    "on a copy": (STAGES, "import copy\n" + LOOP.format("stages", "policy, steps = stage(copy.deepcopy(policy))", "+=", "Policy(*policy), total")),
}  # fmt: skip

FATAL = "reversed"
"""The key in `WRONG` of a mistake that must never pass the learning check."""
