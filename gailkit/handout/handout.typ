// The students' handout: the chapter.typ of each assigned lab, then the sections that all labs share.

#import "style.typ": *
#show: document-layout.with(data.labs.map(lab => lab.title).join("; "))

#let first-lab = data.labs.first()

#panel[
  #if data.due != none [*Due:* #data.due. #h(1em)]
  *Points:* #data.total#if data.pass_mark != none [, of which you need #data.pass_mark to pass].
  #if data.minimum != "" [A pass needs at least #data.minimum.]
  #h(1em) *Submit:* `submission.zip` (@submitting). #h(1em) *Set-up:* @set-up.
]

#for lab in data.labs {
  import lab.name + "/chapter.typ": chapter
  if lab != first-lab { pagebreak() }
  chapter(lab)
}

= Setting up <set-up>

You need Python 3.10 to 3.14 and about 2 GB of disk, but no GPU. Unpack `student.zip`, and open a
terminal in the directory that holds #raw(first-lab.script). Until you have written the code, the last
command below stops with a list of the open tasks.

#let show-commands(..lines) = raw(lines.pos().join("\n"), block: true)
#let show-unix-commands(python) = show-commands(
  python + " -m venv .venv",
  "source .venv/bin/activate",
  "python3 -m pip install -r requirements.txt",
  "python3 " + first-lab.script,
)
#let show-platform(name, body) = block(breakable: false)[*#name.* #body]

#show-platform[Linux][
  On Debian and Ubuntu, first run `sudo apt install python3-venv python3-tk`. Without Tk or a display
  there is no window, and the plot goes to `reward.png` alone.
  #show-unix-commands("python3")
]

#show-platform[macOS][
  Apple's own Python is too old, so install 3.13 from python.org. TensorFlow has no build for Intel
  Macs; use Colab on those.
  #show-unix-commands("python3.13")
]

#show-platform[Windows][
  Install Python 3.13 from python.org, and use a directory with a short path, such as `C:\gail`.
  TensorFlow also needs Microsoft's _Visual C++ Redistributable_ for x64, from microsoft.com: without
  it, you get "DLL load failed".
  Wherever this handout says `python3`, type `.venv\Scripts\python`.
  #show-commands(
    "py -3.13 -m venv .venv",
    ".venv\\Scripts\\python -m pip install -r requirements.txt",
    ".venv\\Scripts\\python " + first-lab.script,
  )
]

#show-platform[Jupyter][
  After the steps above, run `python3 -m pip install jupyterlab` and then
  #raw("python3 -m jupyterlab " + first-lab.name + ".ipynb").
]

#show-platform[Colab][
  Upload #raw(first-lab.name + ".ipynb") as your notebook, and `student.zip` under _Files_. Put these
  lines in a new first cell, run it, and choose _Runtime, Restart session_. Colab deletes its files when a session ends, so work only in the notebook. At the end,
  run its last cell, download it as `.ipynb` and submit that file.
  #show-commands("!unzip -qn student.zip", "%pip uninstall -qy tensorflow", "%pip install -q -r requirements.txt")
]

= Checking and submitting <submitting>

#show-commands(
  "python3 -m pytest     # the self-checks; each failure names a likely mistake",
  "python3 submit.py     # runs them again, packs submission.zip, and prints a receipt",
)

Write code in the #if data.labs.len() > 1 [scripts] else [script] and prose in `answers.md`, or both in the notebook. You may mix the two,
but answer each task in one place only. Formulas can be plain text. An image or a PDF that you put
beside `answers.md`, or link to from an answer, is included in the submission, and goes to the marker. Read the
receipt: it shows, for each task, where the grader will find your answer and how it begins. If your
course lets you work together, submit once, with a line such as `Partners: Ada Lind, Bo Ek` at the top
of your answers.

The grader runs your file one statement at a time, without training, installing or asking for input.
From a notebook it takes the definition in each exercise's own cell, and from a script the definition that training would use. It
inserts that function into the script as it was released. So experiment freely in later cells: changes to the
settings, the loop, `common/` or the data do not count. Your code has no network access there, and only the
libraries in `requirements.txt`. Passing the self-checks is a good sign, but does not guarantee full points. A person
marks the written tasks, and decides wherever the grader is unsure.
