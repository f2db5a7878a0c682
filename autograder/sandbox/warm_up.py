"""Initialises TensorFlow once in the helper process, so that each forked child need not."""

import os

import tensorflow as tf


def initialize_registries() -> None:
    """Fill TensorFlow's kernel registries, which delay the first operation of a process by 60 ms.

    Threads do not survive a fork, so a child must not inherit a thread pool that it would wait for.
    Eager execution's pools cannot be stopped, so this uses a session that owns its pools. Only the
    pool for constant folding remains. It has one thread, so its work runs in the caller's thread.
    """
    os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"
    config = tf.compat.v1.ConfigProto(use_per_session_threads=True)
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        value = tf.compat.v1.placeholder(tf.float32)
        session.run(tf.exp(value), {value: 0.0})
