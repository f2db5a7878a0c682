"""Parses one student's files. The self-checks and the grader both use this package.

`parsed_submission.parse_submission` finds the answers without running any code. `interpreter`
then runs a file to obtain an exercise's function. Students get a copy of this package, so it
must not import any other package of `autograder`.
"""
