"""Sample answers to the `visual` lab's exercises. Each replaces the body of one function."""

POINTS = "spatial_soft_argmax"
LOSS = "critic_loss"
REWARD = "critic_reward"
INFORMATION = "information_reward"
NORMS = "tf.norm(slopes, axis=1)"
LEAD = "(scores - expert_score)"
SCORE_DIFFERENCE = "tf.reduce_mean(policy_scores - expert_scores)"


def _build_soft_argmax(
    weights: str = "ops.softmax(maps, axis=(1, 2))",
    scale: str = "np.linspace(-1, 1, n)",
    reduction: str = "sum",
    result: str = "ops.stack([x, y], -1)",
) -> str:
    """Return source code for a body of `spatial_soft_argmax`. The defaults are correct."""
    return (
        f"ops = keras.ops\nw = {weights}\nys, xs = (np.float32({scale}) for n in maps.shape[1:3])\n"
        f"x, y = (ops.{reduction}(w * grid, axis=(1, 2)) for grid in (xs[:, None], ys[:, None, None]))\n"
        f"return {result}"
    )


def _build_loss(
    difference: str = SCORE_DIFFERENCE,
    penalty: str = "weight * tf.reduce_mean(tf.nn.relu(n - 1) ** 2)",
    norms: str = NORMS,
) -> str:
    """Return source code for a body of `critic_loss`. The default arguments are correct.

    The expression `norms` is assigned to `n`, which the expression `penalty` may use.
    """
    return f"n = {norms}\nreturn {difference} + {penalty}"


# Each entry is name: (exercise, body, a fragment of the expected diagnosis).
WRONG = {
    "y before x": (POINTS, _build_soft_argmax(result="ops.stack([y, x], -1)"), "swapped"),
    "y upwards": (POINTS, _build_soft_argmax(result="ops.stack([x, -y], -1)"), "runs up"),
    "coordinates first": (POINTS, _build_soft_argmax(result="ops.stack([x, y], 1)"), "lie together"),
    "two slips": (POINTS, _build_soft_argmax(scale="np.linspace(0, 1, n)", result="ops.stack([y, x], -1)"), "x and y are swapped"),
    "from 0 to 1": (POINTS, _build_soft_argmax(scale="np.linspace(0, 1, n)"), "from 0 to 1"),
    "indices": (POINTS, _build_soft_argmax(scale="np.arange(n)"), "indices"),
    "centres of cells": (POINTS, _build_soft_argmax(scale="(2 * np.arange(n) + 1) / n - 1"), "stop short"),
    "softmax over channels": (POINTS, _build_soft_argmax("ops.softmax(maps)"), "over the channels"),
    "softmax over rows": (POINTS, _build_soft_argmax("ops.softmax(maps, axis=2)"), "one row"),
    "one softmax for all": (POINTS, _build_soft_argmax("ops.softmax(maps, axis=(1, 2, 3))"), "all channels"),
    "no softmax": (POINTS, _build_soft_argmax("maps"), "no softmax"),
    "hard argmax": (POINTS, _build_soft_argmax("ops.cast(maps == ops.max(maps, (1, 2), True), 'float32')"), "hard argmax"),
    "mean position": (POINTS, _build_soft_argmax(reduction="mean"), "summed, not averaged"),
    "bare exponential": (POINTS, _build_soft_argmax("ops.exp(maps) / ops.sum(ops.exp(maps), (1, 2), True)"), "overflows"),
    "no gradient": (POINTS, _build_soft_argmax("ops.softmax(maps.numpy(), axis=(1, 2))"), "no gradient"),
    "reshape for transpose": (POINTS, "_, h, w, c = maps.shape\nmaps = keras.ops.transpose(keras.ops.reshape(maps, (-1, c, h, w)), (0, 2, 3, 1))\n" + _build_soft_argmax(), "mixes up the channels"),
    "critic upside down": (LOSS, _build_loss(f"-{SCORE_DIFFERENCE}"), "wrong sign"),
    "summed scores": (LOSS, _build_loss(SCORE_DIFFERENCE.replace("mean", "sum")), "summed"),
    "squashed scores": (LOSS, _build_loss("tf.reduce_mean(tf.sigmoid(policy_scores) - tf.sigmoid(expert_scores))"), "sigmoid"),
    "absolute distance": (LOSS, _build_loss(f"-tf.abs({SCORE_DIFFERENCE})"), "absolute value"),
    "no penalty": (LOSS, _build_loss(penalty="0.0"), "missing"),
    "no weight": (LOSS, _build_loss(penalty="tf.reduce_mean(tf.nn.relu(n - 1) ** 2)"), "ignores its weight"),
    "penalty subtracted": (LOSS, _build_loss(penalty="-weight * tf.reduce_mean(tf.nn.relu(n - 1) ** 2)"), "subtracted"),
    "two-sided": (LOSS, _build_loss(penalty="weight * tf.reduce_mean((n - 1) ** 2)"), "shorter than 1"),
    "excess not squared": (LOSS, _build_loss(penalty="weight * tf.reduce_mean(tf.nn.relu(n - 1))"), "not squared"),
    "steep rows only": (LOSS, _build_loss(penalty="weight * tf.reduce_mean((n[n > 1] - 1) ** 2)"), "steep rows only"),
    "no root": (LOSS, _build_loss(norms="tf.reduce_sum(slopes**2, 1)"), "square root"),
    "one norm": (LOSS, _build_loss(norms="tf.norm(slopes)"), "all rows together"),
    "lengths in NumPy": (LOSS, _build_loss(norms="np.linalg.norm(slopes, axis=1)"), "NumPy"),
    "GAIL's reward": (REWARD, f"return tf.nn.softplus({LEAD})", "pays for delay"),
    "minus log D": (REWARD, f"return tf.nn.softplus(-{LEAD})", "unlike the expert"),
    "lead reversed": (REWARD, f"return tf.math.log_sigmoid(-{LEAD})", "wrong sign"),
    "offset kept": (REWARD, "return tf.math.log_sigmoid(scores)", "ignored"),
    "the bare lead": (REWARD, f"return {LEAD}", "lead itself"),
    "log of a sigmoid": (REWARD, f"return tf.math.log(tf.sigmoid({LEAD}))", "overflows"),
    "D with a floor": (REWARD, f"return tf.math.log(tf.sigmoid({LEAD}) + 1e-8)", "levels off"),
    "cross-entropy": (INFORMATION, "return tf.nn.softmax_cross_entropy_with_logits(codes, logits)", "hiding the code"),
    "Q itself": (INFORMATION, "return tf.reduce_sum(codes * tf.nn.softmax(logits), 1)", "without the logarithm"),
    "the logit": (INFORMATION, "return tf.reduce_sum(codes * logits, 1)", "no softmax"),
    "softmax over the batch": (INFORMATION, "return tf.reduce_sum(codes * tf.nn.log_softmax(logits, 0), 1)", "over the batch"),
    "likeliest code": (INFORMATION, "return tf.reduce_max(tf.nn.log_softmax(logits), 1)", "likeliest"),
    "mean over codes": (INFORMATION, "return tf.reduce_mean(codes * tf.nn.log_softmax(logits), 1)", "averaged, not summed"),
    "log of a softmax": (INFORMATION, "return tf.math.log(tf.reduce_sum(codes * tf.nn.softmax(logits), 1))", "overflows"),
}  # fmt: skip

# Each entry is name: (exercise, body).
RIGHT = {
    "softmax over two axes": (POINTS, _build_soft_argmax()),
    "by logsumexp": (POINTS, _build_soft_argmax("ops.exp(maps - ops.logsumexp(maps, (1, 2), True))")),
    "points in tf": (POINTS, "b, h, w, c = maps.shape\np = tf.reshape(tf.nn.softmax(tf.reshape(maps, (b, h * w, c)), 1), maps.shape)\nx = tf.einsum('bhwc,w->bc', p, tf.linspace(-1.0, 1.0, w))\ny = tf.einsum('bhwc,h->bc', p, tf.linspace(-1.0, 1.0, h))\nreturn tf.stack([x, y], 2)"),
    "a grid through NumPy": (POINTS, _build_soft_argmax(scale="keras.ops.linspace(-1, 1, n)")),
    "one mean": (LOSS, _build_loss()),
    "root with a floor": (LOSS, _build_loss(norms="tf.sqrt(tf.reduce_sum(slopes**2, -1) + 1e-8)")),
    "loss with an if": (LOSS, "if weight == 0 or float(tf.norm(slopes)) == 0:\n    return " + SCORE_DIFFERENCE + "\n" + _build_loss()),
    "by softplus": (REWARD, "return -tf.nn.softplus(expert_score - scores)"),
    "reward in NumPy": (REWARD, "return -np.logaddexp(0, float(expert_score) - np.asarray(scores))"),
    "by the first lab's reward": (REWARD, "return -run_gail.imitation_reward(expert_score - scores)"),
    "minus the cross-entropy": (INFORMATION, "return -keras.losses.categorical_crossentropy(codes, logits, from_logits=True)"),
    "logit less logsumexp": (INFORMATION, "return tf.reduce_sum(codes * logits, -1) - tf.reduce_logsumexp(logits, -1)"),
    "masked": (INFORMATION, "return tf.nn.log_softmax(logits)[codes == 1]"),
    "gathered": (INFORMATION, "return tf.gather(tf.nn.log_softmax(logits), tf.argmax(codes, 1), batch_dims=1)"),
}  # fmt: skip

FATAL = "critic upside down"
"""The key in `WRONG` of a mistake that must never pass the learning check."""
