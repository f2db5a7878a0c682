"""Sample answers to the `gail` lab's exercises. Each replaces the body of one function."""

TARGETS = "discriminator_targets"
LOSS = "discriminator_loss"
REWARD = "imitation_reward"
SHAPE = "(batch_size, 1)"
BCE = "tf.nn.sigmoid_cross_entropy_with_logits"
WITH_D = "d = tf.sigmoid(logits)\nreturn "
LOG = "tf.math.log"
SWAPPED = f"return tf.zeros({SHAPE}), tf.ones({SHAPE})"

# Each entry is name: (exercise, body, a fragment of the expected diagnosis).
WRONG = {
    "swapped labels": (TARGETS, SWAPPED, "swapped"),
    "soft labels": (TARGETS, f"return tf.fill({SHAPE}, 0.9), tf.fill({SHAPE}, 0.1)", "soft"),
    "labels of 1 and -1": (TARGETS, f"return tf.ones({SHAPE}), -tf.ones({SHAPE})", "out of range"),
    "equal labels": (TARGETS, f"return tf.ones({SHAPE}), tf.ones({SHAPE})", "do not separate"),
    "flat labels": (TARGETS, "return tf.ones(batch_size), tf.zeros(batch_size)", "not (n,)"),
    "row labels": (TARGETS, "return np.ones((1, batch_size)), np.zeros((1, batch_size))", "not (1, n)"),
    "scalar labels": (TARGETS, "return 1.0, 0.0", "ignores batch_size"),
    "fixed batch size": (TARGETS, "return tf.ones((128, 1)), tf.zeros((128, 1))", "ignores batch_size"),
    "joined labels": (TARGETS, f"return tf.concat([tf.ones({SHAPE}), tf.zeros({SHAPE})], 0)", "2 separate"),
    "shape without brackets": (TARGETS, "return np.ones(batch_size, 1), np.zeros(batch_size, 1)", "TypeError"),
    "no return": (TARGETS, f"tf.ones({SHAPE}), tf.zeros({SHAPE})", "returned None"),
    "sum for mean": (LOSS, f"return tf.reduce_sum({BCE}(targets, logits))", "a sum"),
    "no reduction": (LOSS, f"return {BCE}(targets, logits)", "each pair"),
    "mean over one axis": (LOSS, f"return tf.reduce_mean({BCE}(targets, logits), 0)", "scalar"),
    "negated loss": (LOSS, f"return -tf.reduce_mean({BCE}(targets, logits))", "wrong sign"),
    "second sigmoid": (LOSS, WITH_D + f"tf.reduce_mean({BCE}(targets, d))", "second sigmoid"),
    "arguments swapped": (LOSS, f"return tf.reduce_mean({BCE}(logits, targets))", "each other's place"),
    "terms swapped": (LOSS, f"return tf.reduce_mean({BCE}(1 - targets, logits))", "terms swapped"),
    "broadcast": (LOSS, "return tf.reduce_mean(tf.nn.softplus(logits) - targets[:, 0] * logits)", "broadcasts"),
    "expert term only": (LOSS, "return tf.reduce_mean(targets * tf.nn.softplus(-logits))", "policy's pairs"),
    "policy term only": (LOSS, "return tf.reduce_mean((1 - targets) * tf.nn.softplus(logits))", "expert's pairs"),
    "one wrong sign": (LOSS, WITH_D + f"-tf.reduce_mean(targets * {LOG}(d) - (1 - targets) * {LOG}(1 - d))", "wrong sign"),
    "log of a sigmoid": (LOSS, WITH_D + f"-tf.reduce_mean(targets * {LOG}(d) + (1 - targets) * {LOG}(1 - d))", "overflows"),
    "exp in the loss": (LOSS, f"return tf.reduce_mean({LOG}(1 + tf.exp(logits)) - targets * logits)", "overflows"),
    "epsilon in the loss": (LOSS, WITH_D + f"-tf.reduce_mean(targets * {LOG}(d + 1e-5) + (1 - targets) * {LOG}(1 - d + 1e-5))", "epsilon"),
    "NaN in a dead branch": (LOSS, f"x = logits\nreturn tf.reduce_mean(tf.where(x > 20, x, {LOG}(1 + tf.exp(x))) - targets * x)", "gradient of the loss overflows"),
    "loss in NumPy": (LOSS, "return np.mean(np.logaddexp(0, logits) - np.array(targets * logits))", "no gradient"),
    "squared error": (LOSS, WITH_D + "tf.reduce_mean((d - targets) ** 2)", "squared error"),
    "no from_logits": (LOSS, "return tf.keras.losses.BinaryCrossentropy()(targets, logits)", "as if they were probabilities"),
    "softmax": (LOSS, "return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))", "softmax"),
    "log of a logit": (LOSS, f"return -tf.reduce_mean(targets * {LOG}(logits))", "log of a logit"),
    "fixed divisor": (LOSS, f"return tf.reduce_sum({BCE}(targets, logits)) / 256", "fixed batch size"),
    "-log D": (REWARD, "return tf.nn.softplus(-logits)", "unlike the expert"),
    "log(1 - D)": (REWARD, "return -tf.nn.softplus(logits)", "wrong sign"),
    "log D": (REWARD, "return tf.math.log_sigmoid(logits)", "is log D"),
    "D": (REWARD, "return tf.sigmoid(logits)", "D itself"),
    "the logit": (REWARD, "return logits", "bare logit"),
    "reward with a second sigmoid": (REWARD, WITH_D + "tf.nn.softplus(d)", "second sigmoid"),
    "reward as written": (REWARD, WITH_D + f"-{LOG}(1 - d)", "overflows"),
    "exp in the reward": (REWARD, "return np.log(1 + np.exp(logits))", "overflows"),
    "epsilon in the reward": (REWARD, WITH_D + f"-{LOG}(1 - d + 1e-5)", "epsilon"),
    "large epsilon": (REWARD, WITH_D + f"-{LOG}(1 - d + 1e-3)", "too large"),
    "logit taken for D": (REWARD, f"return -{LOG}(1 - logits)", "take a logit for D"),
    "mean reward": (REWARD, "return tf.reduce_mean(tf.nn.softplus(logits))", "one value for each"),
    "squeezed reward": (REWARD, "return tf.nn.softplus(logits[:, 0])", "shape of the logits"),
    "misspelt name": (REWARD, "return tf.nn.softplus(logit)", "NameError"),
    "syntax error": (REWARD, "return tf.nn.softplus(logits", "Syntax error at line"),
}  # fmt: skip

# Each entry is name: (exercise, body).
RIGHT = {
    "float64 labels": (TARGETS, f"return np.ones({SHAPE}), np.zeros({SHAPE})"),
    "integer labels": (TARGETS, f"return np.full({SHAPE}, 1), np.full({SHAPE}, 0)"),
    "boolean labels": (TARGETS, f"expert = np.ones({SHAPE}, bool)\nreturn expert, ~expert"),
    "labels as lists": (TARGETS, "return [[[1.0]] * batch_size, [[0.0]] * batch_size]"),
    "labels by difference": (TARGETS, "expert = tf.ones([batch_size])[:, None]\nreturn expert, 1 - expert"),
    "Keras's loss object": (LOSS, "return tf.keras.losses.BinaryCrossentropy(from_logits=True)(targets, logits)"),
    "keras.ops": (LOSS, "import keras\nreturn keras.ops.mean(keras.ops.binary_crossentropy(targets, logits, True))"),
    "softplus less a product": (LOSS, "return tf.reduce_mean(tf.nn.softplus(logits) - targets * logits)"),
    "log_sigmoid": (LOSS, "f = tf.math.log_sigmoid\nreturn -tf.reduce_mean(targets * f(logits) + (1 - targets) * f(-logits))"),
    "maximum and abs": (LOSS, "x = logits\nreturn tf.reduce_mean(tf.maximum(x, 0) - x * targets + tf.math.log1p(tf.exp(-abs(x))))"),
    "where on the label": (LOSS, "return tf.reduce_mean(tf.nn.softplus(tf.where(targets == 1, -logits, logits)))"),
    "loss in float64": (LOSS, f"return tf.reduce_mean({BCE}(tf.cast(targets, 'float64'), tf.cast(logits, 'float64')))"),
    "a print left in": (LOSS, f"print(logits.numpy())\nreturn tf.reduce_sum({BCE}(targets, logits)) / len(logits)"),
    "logaddexp": (REWARD, "return np.logaddexp(0, logits)"),
    "negated log_sigmoid": (REWARD, "return -tf.math.log_sigmoid(-logits)"),
    "stable in NumPy": (REWARD, "x = np.asarray(logits)\nreturn np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))"),
    "exp in float64": (REWARD, "return np.log(1 + np.exp(np.float64(logits)))"),
    "cross-entropy against 0": (REWARD, f"return {BCE}(tf.zeros_like(logits), logits)"),
    "a Python loop": (REWARD, "return [[math.log1p(math.exp(x))] for x in logits.numpy().ravel().tolist()]"),
    "its own tf.function": (REWARD, "@tf.function\ndef inner(x):\n    return tf.nn.softplus(x)\nreturn inner(logits)"),
}  # fmt: skip

STEP = "discriminator_step"
PENALTY = "gradient_penalty"
GAE = "gae"
CLIPPED = "clipped_objective"


def build_step_body(
    before: str = "",
    loss: str = "error(logits) + penalty(pairs)",
    apply: str = "optimizer.apply(g, w)",
    result: str = "loss, logits",
) -> str:
    """Return source code for a body of `discriminator_step`. The default arguments are correct."""
    taped = f"with tf.GradientTape() as tape:\n    logits = network(pairs)\n    loss = {loss}"
    gradients = "g = tape.gradient(loss, w)"
    weights = "w = network.trainable_weights"
    return "\n".join([weights, before, taped, gradients, apply, f"return {result}"])


def _build_penalty(result: str, target: str = "network(pairs)") -> str:
    """Return source code for a body of `gradient_penalty` that returns the expression `result`.

    `result` may use `g`, the gradient of `target` with respect to `pairs`, and `s = g * input_std`.
    """
    taped = f"with tf.GradientTape() as tape:\n    tape.watch(pairs)\n    x = {target}"
    return f"{taped}\ng = tape.gradient(x, pairs)\ns = g * input_std\nreturn {result}"


def _build_gae(
    bootstrap: str = "(1 - terminated[t])",
    decay: str = "gamma * gae_lambda * (1 - done[t])",
    order: str = "reversed",
    result: str = "a",
) -> str:
    """Return source code for a body of `gae`. The default arguments are correct.

    The expression `result` may use `a`, the array of advantages.
    """
    td_error = f"rewards[t] + gamma * {bootstrap} * next_values[t] - values[t]"
    update = f"a[t] = later = {td_error} + {decay} * later"
    loop = f"for t in {order}(range(len(rewards))):\n    {update}"
    return f"a, later = np.zeros_like(rewards), 0\n{loop}\nreturn {result}"


def _build_objective(result: str, low: str = "1 - clip_range", high: str = "1 + clip_range") -> str:
    """Return source code for a body of `clipped_objective` that returns the expression `result`.

    `result` may use the ratios `r`, the advantages `a`, and the ratios `c` clipped to [low, high].
    """
    return f"r, a = ratios, advantages\nc = tf.clip_by_value(r, {low}, {high})\nreturn {result}"


MEAN_MINIMUM = "tf.reduce_mean(tf.minimum(r * a, c * a))"
MEAN_ROW_SUM = "tf.reduce_mean(tf.reduce_sum({}, 1))"

# `FURTHER_WRONG` and `FURTHER_RIGHT` have the formats of `WRONG` and `RIGHT`. Students receive
# the solutions of these exercises, unless the course assigns them.
FURTHER_WRONG = {
    "never applied": (STEP, build_step_body(apply=""), "do not move"),
    "ascent": (STEP, build_step_body(apply="optimizer.apply([-x for x in g], w)"), "uphill"),
    "no penalty": (STEP, build_step_body(loss="error(logits)"), "ignores the penalty"),
    "penalty off the tape": (STEP, build_step_body("p = penalty(pairs)", "error(logits) + p"), "ignores the penalty"),
    "logits off the tape": (STEP, build_step_body("x = network(pairs)", "error(x) + penalty(pairs)"), "ignores the error"),
    "summed off the tape": (STEP, build_step_body().replace("g = tape", "loss = loss + 0.0\ng = tape"), "inside the tape"),
    "penalty subtracted": (STEP, build_step_body(loss="error(logits) - penalty(pairs)"), "subtracted"),
    "error of D": (STEP, build_step_body(loss="error(tf.sigmoid(logits)) + penalty(pairs)"), "given D"),
    "last layer only": (STEP, build_step_body(apply="[x.assign_sub(optimizer.learning_rate * y) for x, y in zip(w[2:], g[2:])]"), "last layer"),
    "applied twice": (STEP, build_step_body(apply="optimizer.apply(g, w)\noptimizer.apply(g, w)"), "twice"),
    "descent by hand": (STEP, build_step_body(apply="[x.assign_sub(optimizer.learning_rate * y) for x, y in zip(w, g)]"), "momentum"),
    "a new optimiser": (STEP, build_step_body(apply="keras.optimizers.Adam().apply(g, w)"), "given optimiser"),
    "loss afterwards": (STEP, build_step_body(result="error(network(pairs)) + penalty(pairs), logits"), "after the step"),
    "returns the error": (STEP, build_step_body(result="error(logits), logits"), "lacks the penalty"),
    "returns D": (STEP, build_step_body(result="loss, tf.sigmoid(logits)"), "returns D"),
    "returns only the loss": (STEP, build_step_body(result="loss"), "two arrays"),
    "no std": (PENALTY, _build_penalty(MEAN_ROW_SUM.format("g ** 2")), "ignores input_std"),
    "divided by std": (PENALTY, _build_penalty(MEAN_ROW_SUM.format("(g / input_std) ** 2")), "divided"),
    "std after the square": (PENALTY, _build_penalty(MEAN_ROW_SUM.format("g ** 2 * input_std")), "after the square"),
    "penalty summed": (PENALTY, _build_penalty("tf.reduce_sum(s ** 2)"), "a sum"),
    "mean of all entries": (PENALTY, _build_penalty("tf.reduce_mean(s ** 2)"), "row's entries"),
    "length": (PENALTY, _build_penalty("tf.reduce_mean(tf.norm(s, axis=1))"), "not its square"),
    "WGAN's": (PENALTY, _build_penalty("tf.reduce_mean((tf.norm(s, axis=1) - 1) ** 2)"), "WGAN"),
    "slope of D": (PENALTY, _build_penalty(MEAN_ROW_SUM.format("s ** 2"), "tf.sigmoid(network(pairs))"), "slope of D"),
    "slope of the mean": (PENALTY, _build_penalty(MEAN_ROW_SUM.format("s ** 2"), "tf.reduce_mean(network(pairs))"), "averaged"),
    "penalty in NumPy": (PENALTY, _build_penalty("np.mean(np.sum(s.numpy() ** 2, 1))"), "no gradient"),
    "TD errors": (GAE, _build_gae(decay="0"), "TD errors alone"),
    "returns": (GAE, _build_gae(result="a + values"), "the returns"),
    "no lambda": (GAE, _build_gae(decay="gamma * (1 - done[t])"), "lacks gae_lambda"),
    "no gamma": (GAE, _build_gae(decay="gae_lambda * (1 - done[t])"), "lacks gamma"),
    "forwards": (GAE, _build_gae(order="list"), "forwards"),
    "standardised": (GAE, _build_gae(result="(a - a.mean()) / a.std()"), "standardised"),
    "truncation as the end": (GAE, _build_gae(bootstrap="(1 - done[t])"), "treated as terminated"),
    "always bootstraps": (GAE, _build_gae(bootstrap="1"), "no future"),
    "across episodes": (GAE, _build_gae(decay="gamma * gae_lambda"), "from the next episode"),
    "across truncations": (GAE, _build_gae(decay="gamma * gae_lambda * (1 - terminated[t])"), "from the next episode"),
    "a loss": (CLIPPED, _build_objective(f"-{MEAN_MINIMUM}"), "wrong sign"),
    "objective summed": (CLIPPED, _build_objective(MEAN_MINIMUM.replace("mean", "sum")), "a sum"),
    "unclipped": (CLIPPED, _build_objective("tf.reduce_mean(r * a)"), "Nothing is clipped"),
    "only clipped": (CLIPPED, _build_objective("tf.reduce_mean(c * a)"), "Only the clipped"),
    "maximum": (CLIPPED, _build_objective(MEAN_MINIMUM.replace("minimum", "maximum")), "larger"),
    "minimum of ratios": (CLIPPED, _build_objective("tf.reduce_mean(tf.minimum(r, c) * a)"), "before the advantage"),
    "around zero": (CLIPPED, _build_objective(MEAN_MINIMUM, "-clip_range", "clip_range"), "around 0"),
    "fixed range": (CLIPPED, _build_objective(MEAN_MINIMUM, "0.8", "1.2"), "ignores clip_range"),
    "objective in NumPy": (CLIPPED, _build_objective("np.mean(np.minimum(r * a, c * a))"), "no gradient"),
}  # fmt: skip

FURTHER_RIGHT = {
    "apply": (STEP, build_step_body()),
    "trainable_variables": (STEP, build_step_body("w = network.trainable_variables", apply="optimizer.apply_gradients(list(zip(g, w)))")),
    "add_n": (STEP, build_step_body(loss="tf.add_n([penalty(pairs), error(network(pairs, training=True))])")),
    "two gradients": (STEP, "w = network.weights\nwith tf.GradientTape(persistent=True) as t:\n    x = network(pairs)\n    e, p = error(x), penalty(pairs)\noptimizer.apply([a + b for a, b in zip(t.gradient(e, w), t.gradient(p, w))], w)\nreturn [e + p, x]"),
    "norm squared": (PENALTY, _build_penalty("tf.reduce_mean(tf.norm(s, axis=-1) ** 2)")),
    "sum over rows": (PENALTY, _build_penalty("tf.reduce_sum(s * s) / pairs.shape[0]")),
    "gradient of the sum": (PENALTY, _build_penalty(MEAN_ROW_SUM.format("s ** 2"), "tf.reduce_sum(network(pairs))")),
    "variances": (PENALTY, _build_penalty("tf.reduce_mean(tf.linalg.matvec(g ** 2, input_std ** 2))")),
    "a running sum": (GAE, _build_gae()),
    "where": (GAE, _build_gae("np.where(terminated[t], 0, 1)", "np.where(done[t] > 0, 0, gamma * gae_lambda)")),
    "as a list": (GAE, _build_gae(result="a.tolist()")),
    "in float64": (GAE, _build_gae(result="tf.constant(a, tf.float64)")),
    "min of products": (CLIPPED, _build_objective(MEAN_MINIMUM)),
    "reduce_min": (CLIPPED, _build_objective("tf.reduce_mean(tf.reduce_min([r * a, c * a], 0))")),
    "as in CleanRL": (CLIPPED, _build_objective("-tf.reduce_mean(tf.maximum(-a * r, -a * c))")),
    "as in Spinning Up": (CLIPPED, _build_objective("tf.reduce_mean(tf.minimum(r * a, a + clip_range * abs(a)))")),
}  # fmt: skip

FATAL = "swapped labels"
"""The key in `WRONG` of a mistake that must never pass the learning check."""
