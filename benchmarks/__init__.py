"""The benchmarks that docs/ reports. Run each as `python -m benchmarks.PACKAGE.MODULE`."""
