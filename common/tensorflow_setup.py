"""Imports TensorFlow and Keras, configured for small networks, for `common.backend`."""

import gc
import os

from common.optional_imports import hide_packages

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "-1")  # The labs are tuned and graded on CPUs.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # oneDNN prints notices at every start.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # One thread makes a run reproducible.
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")  # Uses AVX-512 if present.

gc.disable()  # These imports create many objects, and no garbage.
# Keras imports these packages if they are installed, which takes a third of its start-up time.
with hide_packages("IPython", "matplotlib", "pandas", "scipy", "sklearn"):
    import keras
    import tensorflow as tf
gc.freeze()
gc.enable()

__all__ = ["keras", "tf"]
