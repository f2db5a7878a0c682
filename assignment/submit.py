"""Run the self-checks, write submission.zip, and print the answers that the grader will find."""

import subprocess
import sys
import zipfile

from checks import kernel
from checks.workspace import (
    WORKSPACE_DIRECTORY,
    collect_submission_files,
    format_receipt,
    parse_files,
)
from common.errors import exit_on_error
from common.files import replace_atomically

SUBMISSION_PATH = WORKSPACE_DIRECTORY / "submission.zip"


def main() -> None:
    command = [sys.executable, "-m", "pytest"]
    exit_code = subprocess.run(command, cwd=WORKSPACE_DIRECTORY, check=False).returncode
    files = collect_submission_files()
    with replace_atomically(SUBMISSION_PATH) as path, zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data, zipfile.ZIP_DEFLATED)

    submission = parse_files(files)
    report = f"\n{format_receipt(submission)}\n\nPacked {', '.join(files)} into {SUBMISSION_PATH}."
    encoding = sys.stdout.encoding or "utf-8"  # On Windows, it may not cover an answer's text.
    print(report.encode(encoding, errors="replace").decode(encoding))
    if exit_code:
        print("Some checks fail. You can submit the file as it is, or fix them and run this again.")
    else:
        print("Every self-check passes. Submit that file.")
    if kernel.get_shell():
        print(kernel.describe_last_save(submission))


if __name__ == "__main__":
    with exit_on_error():
        main()
