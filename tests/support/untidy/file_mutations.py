"""Mutates a submission's file names, encodings and formats, and adds extra files and archives."""

from __future__ import annotations

import io
import json
import tarfile

import docx
import odfdo

from autograder.storage.archives import build_zip
from common.notebook_format import nbformat
from tests.support.untidy.builder import SubmissionBuilder
from tests.support.untidy.prose_mutations import generate_image

Files = dict[str, bytes]
ALTERNATIVE_NAMES = {
    "run_gail.py": ["run_gail (1).py", "run_gail-2.py", "Bjørn.py", "run_gail.py.txt", "code.txt", "RUN_GAIL.PY"],
    "gail.ipynb": ["Copy of gail.ipynb", "gail.ipynb.json", "gail (2).ipynb", "Untitled.ipynb", "gail", "gail.txt"],
    "answers.md": ["answers.txt", "README.md", "svar", "answers.md.log", "report.markdown", "answers.py"],
}  # fmt: skip
RTF_ESCAPES = {"\n": "\\par\n", "\\": "\\\\", "{": "\\{", "}": "\\}"}


def to_docx(text: str) -> bytes:
    document = docx.Document()
    for line in text.split("\n"):
        document.add_paragraph(line.removeprefix("## "))
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def to_odt(text: str) -> bytes:
    document = odfdo.Document("text")
    for line in text.split("\n"):
        document.body.append(odfdo.Paragraph(line))
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def to_rtf(text: str) -> bytes:
    body = "".join(map(_escape_rtf_character, text))
    return ("{\\rtf1\\ansi " + body + "}").encode()


def _escape_rtf_character(character: str) -> str:
    if not character.isascii():
        return f"\\u{ord(character)}?"
    return RTF_ESCAPES.get(character, character)


def to_tar(files: Files) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def convert_answers_format(builder: SubmissionBuilder, files: Files) -> None:
    if "answers.md" in files and b"base64" not in files["answers.md"]:
        suffix, convert = builder.rng.choice([("docx", to_docx), ("odt", to_odt), ("rtf", to_rtf)])
        files[f"answers.{suffix}"] = convert(files.pop("answers.md").decode())


def convert_notebook_format(builder: SubmissionBuilder, files: Files) -> None:
    """Randomly remove the cells' ids and metadata, and randomly convert to nbformat 3."""
    if "gail.ipynb" in files:
        notebook = json.loads(files["gail.ipynb"])
        if builder.rng.random() < 0.7:
            for index, cell in enumerate(notebook["cells"]):
                cell.update(id=f"cell-{index}", metadata={})
        text = json.dumps(notebook)
        if not any(builder.attachments.values()) and builder.rng.random() < 0.4:
            text = nbformat.writes(nbformat.reads(text, 4), 3)
        files["gail.ipynb"] = text.encode()


def change_encodings(builder: SubmissionBuilder, files: Files) -> None:
    for name in sorted(files.keys() & ALTERNATIVE_NAMES.keys()):
        text = files[name].decode().replace("\n", builder.rng.choice(["\n", "\r\n"]))
        encoding = builder.rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        files[name] = text.encode(encoding, errors="replace")


def rename_files(builder: SubmissionBuilder, files: Files) -> None:
    for name in sorted(files.keys() & ALTERNATIVE_NAMES.keys()):
        files[builder.rng.choice(ALTERNATIVE_NAMES[name])] = files.pop(name)


def add_released_files(builder: SubmissionBuilder, files: Files) -> None:
    files |= builder.bundle.files | files


def add_metadata_files(builder: SubmissionBuilder, files: Files) -> None:
    files["__MACOSX/._run_gail.py"] = b"\0\5\26\7"
    files[".DS_Store"] = b"\0\0\0\1Bud1"
    files[".ipynb_checkpoints/gail-checkpoint.ipynb"] = builder.bundle.files["gail.ipynb"]
    files["__pycache__/run_gail.cpython-311.pyc"] = b"\xa7\r\r\n\0\0\0\0"


def add_virtualenv(builder: SubmissionBuilder, files: Files) -> None:
    directory = builder.rng.choice(["", ".venv/", "env/"])
    files[f"{directory}pyvenv.cfg"] = b"home = /usr/bin\n"
    files[f"{directory}bin/tool.py"] = b"def imitation_reward(x):\n    return 0\n"


def add_run_outputs(builder: SubmissionBuilder, files: Files) -> None:
    files["runs/first/curve.csv"] = b"env_steps,seconds,mean_return\n512,1.0,-1200\n"
    files["runs/first/policy.keras"] = build_zip({"config.json": b"", "model.weights.h5": b""})
    files["weights.npy"] = builder.bundle.files["expert_data/expert_traj.npy"][:999]


def add_unrelated_files(builder: SubmissionBuilder, files: Files) -> None:
    files["notes.txt"] = b"Buy milk.\n"
    files["paper.pdf"] = b"%PDF-1.7 an invented paper"
    files["Screenshot.png"] = generate_image(builder)
    files["plot.py"] = b"import numpy\ncurve = {}\ndiscriminator_loss = curve.get('loss')\n"


FORMAT_MUTATIONS = (convert_answers_format, convert_notebook_format, change_encodings, rename_files)
EXTRA_FILE_MUTATIONS = (
    add_released_files,
    add_metadata_files,
    add_virtualenv,
    add_run_outputs,
    add_unrelated_files,
)
ARCHIVE_FORMATS = (("zip", build_zip), ("tar.gz", to_tar), ("dat", build_zip))


def mutate_files(builder: SubmissionBuilder, files: Files) -> Files:
    """Apply random mutations to `files`, and return them inside 0 to 3 nested archives."""
    sampled = builder.sample_mutations(FORMAT_MUTATIONS, max_count=3)
    sampled += builder.sample_mutations(EXTRA_FILE_MUTATIONS, max_count=3)
    # The declared order matters: a conversion finds a file only under its original name.
    for mutation in FORMAT_MUTATIONS + EXTRA_FILE_MUTATIONS:
        if mutation in sampled:
            mutation(builder, files)
    for depth in range(builder.rng.choice([0, 1, 1, 2, 3])):
        directory = builder.rng.choice(["", "gail/", "Øving 1/my work/"])
        members = {directory + name: data for name, data in files.items()}
        suffix, build_archive = builder.rng.choice(ARCHIVE_FORMATS)
        files = {f"submission{depth}.{suffix}": build_archive(members)}
    return files
