"""Mutations that add content to a written answer. The parser must assign it to the same task."""

from __future__ import annotations

import base64
import io

import numpy as np
from PIL import Image

from tests.support.untidy.builder import WRITTEN_TASKS, SubmissionBuilder

CODE_BLOCK = """```python
# Task 4: not a heading
def discriminator_loss(demo_costs, sample_costs):
    return tf.reduce_mean(demo_costs) + tf.reduce_logsumexp(-sample_costs)

def imitation_reward(costs):
    return -costs
```"""


def generate_image(builder: SubmissionBuilder, task: str | None = None) -> bytes:
    """Return a PNG of random pixels, of up to about 750 KB.

    Unless `task` is `None`, also append the image to `builder.expected_images[task]`.
    """
    side = builder.rng.choice([8, 8, 60, 500])
    pixels = np.frombuffer(builder.rng.randbytes(3 * side * side), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels.reshape(side, side, 3)).save(buffer, "png", compress_level=0)
    if task:
        builder.expected_images[task].append(buffer.getvalue())
    return buffer.getvalue()


def make_inline_image(builder: SubmissionBuilder, task: str) -> str:
    encoded = base64.b64encode(generate_image(builder, task)).decode()
    data_uri = f"data:image/png;base64,{encoded}"
    return builder.rng.choice([f"![image.png]({data_uri})", f'<img src="{data_uri}" width=300>'])


def make_attached_image(builder: SubmissionBuilder, task: str) -> str:
    if not builder.has_prose_in_cells:
        return ""
    encoded = base64.b64encode(generate_image(builder, task)).decode()
    builder.attachments[task]["my scan.png"] = {"image/png": encoded}
    return "![my scan.png](attachment:my%20scan.png)"


def make_linked_image(builder: SubmissionBuilder, task: str) -> str:
    directory = builder.rng.choice(["", "figures/", "my pictures/", "runs/first/"])
    path = f"{directory}{task}.png"
    builder.extra_files[path] = generate_image(builder, task)
    link = path.replace(" ", builder.rng.choice([" ", "%20"]))
    return f"![a derivation]({link})"


def make_extra_heading(builder: SubmissionBuilder, task: str) -> str:
    return builder.rng.choice(["**Question 3:** swap them.", "### Question 4", "Task 3: as above."])


def make_code_block(builder: SubmissionBuilder, task: str) -> str:
    return CODE_BLOCK


def make_formula(builder: SubmissionBuilder, task: str) -> str:
    return "$$\n-\\log(1 - D) \\ge 0\n$$"


PROSE_MUTATIONS = (
    make_inline_image,
    make_attached_image,
    make_linked_image,
    make_extra_heading,
    make_code_block,
    make_formula,
)


def mutate_prose(builder: SubmissionBuilder) -> None:
    """Add random paragraphs to each written answer, and reformat the line numbers."""
    for task in WRITTEN_TASKS:
        mutations = builder.sample_mutations(PROSE_MUTATIONS, max_count=2)
        paragraphs = [mutation(builder, task) for mutation in mutations]
        builder.answers[task] = "\n\n".join(
            [builder.answers[task], *paragraphs, f"So ends {task}."]
        )

    template = builder.rng.choice(["{}", "{}", "_{}_", "**{}**", "`{}`", "line {}"])
    rows = []
    for row in builder.answers["line_numbers"].split("\n"):
        label, _, line_numbers = row.partition(": ")
        rows.append(f"{label}: {template.format(line_numbers)}")
    builder.answers["line_numbers"] = "\n".join(rows)
