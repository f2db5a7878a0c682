"""Sample answers to the `bayes` lab's exercises. Each replaces the body of one function."""

KERNEL = "rbf_kernel"
DIRECTION = "stein_direction"
PREDICTION = "predictive_reward"
SQUARES = "tf.reduce_sum((particles[:, None] - particles) ** 2, -1)"
BANDWIDTH = "median(d) / (2 * np.log(k + 1)) + 1e-8"
REPULSION = "tf.reduce_sum(kernel[:, :, None] * (particles[:, None] - particles), 1)"


def _build_kernel(
    squares: str = SQUARES, bandwidth: str = BANDWIDTH, result: str = "tf.exp(-d / (2 * h)), h"
) -> str:
    """Return source code for the body of `rbf_kernel`. The default arguments are correct.

    `squares` is assigned to `d`, `bandwidth` is assigned to `h`, and `result` is returned.
    """
    return f"k = particles.shape[0]\nd = {squares}\nh = {bandwidth}\nreturn {result}"


def _build_direction(result: str) -> str:
    """Return source code for a body of `stein_direction` that returns the expression `result`.

    `result` may use `attraction` and `repulsion`, which are sums over the `k` particles.
    """
    terms = f"attraction = tf.matmul(kernel, scores)\nrepulsion = {REPULSION}"
    return f"k = particles.shape[0]\n{terms}\nreturn {result}"


# Each entry is name: (exercise, body, a fragment of the expected diagnosis).
WRONG = {
    "h for its square": (KERNEL, _build_kernel(result="tf.exp(-d / (2 * h)), tf.sqrt(h)"), "h, not h^2"),
    "no half": (KERNEL, _build_kernel(bandwidth="median(d) / np.log(k + 1) + 1e-8"), "factor of a half"),
    "log K": (KERNEL, _build_kernel(bandwidth="median(d) / (2 * np.log(k)) + 1e-8"), "log K"),
    "no brackets": (KERNEL, _build_kernel(bandwidth="median(d) / 2 * np.log(k + 1) + 1e-8"), "brackets"),
    "mean for median": (KERNEL, _build_kernel(bandwidth="tf.reduce_mean(d) / (2 * np.log(k + 1)) + 1e-8"), "uses the mean"),
    "no diagonal": (KERNEL, _build_kernel(bandwidth="np.median(d[d > 0]) / (2 * np.log(k + 1)) + 1e-8"), "diagonal"),
    "no floor": (KERNEL, _build_kernel(bandwidth="median(d) / (2 * np.log(k + 1))"), "0 / 0"),
    "plain distances": (KERNEL, _build_kernel(squares=f"tf.sqrt({SQUARES})"), "not squared"),
    "mean over weights": (KERNEL, _build_kernel(squares=SQUARES.replace("sum", "mean")), "averaged over the weights"),
    "growing kernel": (KERNEL, _build_kernel(result="tf.exp(d / (2 * h)), h"), "grows with distance"),
    "exponent without a half": (KERNEL, _build_kernel(result="tf.exp(-d / h), h"), "exponent lacks"),
    "bandwidth squared again": (KERNEL, _build_kernel(result="tf.exp(-d / (2 * h**2)), h"), "h^2 already"),
    "bandwidth first": (KERNEL, _build_kernel(result="h, tf.exp(-d / (2 * h))"), "each other's place"),
    "kernel alone": (KERNEL, _build_kernel(result="tf.exp(-d / (2 * h))"), "2 separate"),
    "no repulsion": (DIRECTION, _build_direction("attraction / k"), "no repulsion"),
    "attraction for repulsion": (DIRECTION, _build_direction("(attraction - repulsion / bandwidth) / k"), "draws the particles together"),
    "downhill": (DIRECTION, _build_direction("(repulsion / bandwidth - attraction) / k"), "go down"),
    "no mean": (DIRECTION, _build_direction("attraction + repulsion / bandwidth"), "should be a mean"),
    "only one term averaged": (DIRECTION, _build_direction("attraction / k + repulsion / bandwidth"), "should be a mean"),
    "no bandwidth": (DIRECTION, _build_direction("(attraction + repulsion) / k"), "not divided"),
    "h to the fourth": (DIRECTION, _build_direction("(attraction + repulsion / bandwidth**2) / k"), "h^2 already"),
    "a 2 too many": (DIRECTION, _build_direction("(attraction + 2 * repulsion / bandwidth) / k"), "twice"),
    "own score": (DIRECTION, _build_direction("(scores + repulsion / bandwidth) / k"), "its own score"),
    "an ensemble": (DIRECTION, "return scores", "own score alone"),
    "one direction for all": (DIRECTION, _build_direction("tf.reduce_mean(attraction + repulsion / bandwidth, 0)"), "shape"),
    "log of the mean": (PREDICTION, "return -tf.math.log(1 - tf.reduce_mean(tf.sigmoid(logits), 0))", "log of the mean"),
    "mean logit": (PREDICTION, "return reward(tf.reduce_mean(logits, 0))", "averaged first"),
    "summed rewards": (PREDICTION, "return tf.reduce_sum(reward(logits), 0)", "added up"),
    "mean over pairs": (PREDICTION, "return tf.reduce_mean(reward(logits), 1)", "over the batch, where"),
    "mean over both": (PREDICTION, "return tf.reduce_mean(reward(logits))", "batch too"),
    "first particle": (PREDICTION, "return reward(logits[0])", "Only one"),
    "strictest particle": (PREDICTION, "return tf.reduce_min(reward(logits), 0)", "strictest"),
    "reward of D": (PREDICTION, "return tf.reduce_mean(reward(tf.sigmoid(logits)), 0)", "given D"),
    "restated, unstable": (PREDICTION, "return -tf.reduce_mean(tf.math.log(1 - tf.sigmoid(logits)), 0)", "overflows"),
}  # fmt: skip

# Each entry is name: (exercise, body).
RIGHT = {
    "expanded square": (KERNEL, "g = particles @ tf.transpose(particles)\nn = tf.linalg.diag_part(g)\n" + _build_kernel(squares="n[:, None] + n - 2 * g")),
    "squared norms": (KERNEL, _build_kernel(squares="tf.norm(particles[None] - particles[:, None], axis=2) ** 2")),
    "kernel in NumPy": (KERNEL, _build_kernel(squares="np.square(particles.numpy()[:, None] - particles.numpy()).sum(2)", bandwidth="np.median(d) / 2 / np.log1p(k) + 1e-8", result="np.exp(-d / 2 / h), h")),
    "K as a tensor": (KERNEL, _build_kernel(bandwidth="0.5 * median(d) / tf.math.log(tf.cast(tf.shape(particles)[0] + 1, tf.float32)) + 1e-8")),
    "offsets": (DIRECTION, _build_direction("(attraction + repulsion / bandwidth) / k")),
    "one product": (DIRECTION, "scaled = particles / bandwidth\nreturn (kernel @ (scores - scaled) + tf.reduce_sum(kernel, 1, keepdims=True) * scaled) / len(scores)"),
    "by autodiff": (DIRECTION, "with tf.GradientTape() as tape:\n    tape.watch(particles)\n    d = tf.reduce_sum((particles[:, None] - tf.stop_gradient(particles)) ** 2, -1)\n    total = tf.reduce_sum(tf.exp(-d / (2 * bandwidth)))\nreturn (kernel @ scores - tape.gradient(total, particles)) / particles.shape[0]"),
    "Python loops": (DIRECTION, "p, g, n = particles.numpy(), scores.numpy(), range(len(particles))\nreturn [sum(float(kernel[j, i]) * (g[j] + (p[i] - p[j]) / float(bandwidth)) for j in n) / len(p) for i in n]"),
    "particle by particle": (PREDICTION, "return sum(reward(row) for row in logits) / len(logits)"),
    "prediction in NumPy": (PREDICTION, "return np.mean(reward(logits.numpy()), axis=0)"),
    "mapped": (PREDICTION, "return tf.reduce_mean(tf.vectorized_map(reward, logits), 0)"),
    "the first lab's function": (PREDICTION, "return tf.reduce_mean(run_gail.imitation_reward(logits), 0)"),
    "the script's wrapper": (PREDICTION, "return tf.reduce_mean(compute_gail_reward(logits), 0)"),
    "restated, stable": (PREDICTION, "return -tf.reduce_mean(tf.math.log_sigmoid(-logits), 0)"),
}  # fmt: skip

FATAL = "downhill"
"""The key in `WRONG` of a mistake that must never pass the learning check."""
