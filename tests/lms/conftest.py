import csv
import io
from functools import partial

from autograder.lms.entries import ArchiveEntry
from autograder.lms.layouts import parse_download
from autograder.lms.unpacking import unpack_entries


def encode_csv(rows, separator=",", encoding="utf-8", newline="\n"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=newline).writerows(rows)
    return buffer.getvalue().encode(encoding)


def create_entry(path, data):
    return ArchiveEntry(path, size=len(data), open=partial(io.BytesIO, data))


def parse_download_files(files, layout="auto", is_zip=True):
    """Return the `Download` of `files`: contents keyed by path, or a list of empty files' paths."""
    contents = files if isinstance(files, dict) else dict.fromkeys(files, b"")
    return parse_download(
        [create_entry(path, data) for path, data in contents.items()],
        name="download",
        is_zip=is_zip,
        layout=layout,
        labs=["gail"],
        stems=["answers", "gail", "run_gail"],
    )


def get_latest_path(submission):
    """Return the path of the file of `submission` that has the highest recency."""
    recency = unpack_entries(submission.entries).recency
    return max(recency, key=recency.get)
