"""Hidden checks, the sandbox, submission parsing and reports.

Only the `submission` package is copied into the student release.
"""
