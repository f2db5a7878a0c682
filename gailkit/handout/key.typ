// The instructor's key: solutions, line numbers, model answers and rubrics.

#import "style.typ": *
#set page(header: align(right, text(9pt, orange)[Not for students]))
#show: document-layout.with("Instructor's key")

The tasks carry #data.total points. A person marks the written ones, and the grader scores the rest. Give
credit for any sound argument, whether or not the model answer makes it, and
accept plain-text mathematics.

#for lab in data.labs [
  = #lab.title

  #for task in lab.tasks {
    task-heading(task)
    block(sticky: true, width: 100%, text(grey, markdown(task.prompt) + markdown(task.marking)))
    if task.statements.len() > 0 {
      pseudocode(task.statements, show-alternatives: true)
      [Any one line from either column is enough. The numbers are those of the released #raw(task.script).]
    }
    if task.is-exercise {
      raw(lab.code.at(task.name), lang: "python", block: true)
    }
    if task.answer != none {
      markdown(task.answer)
    }
    if task.rubric.len() > 0 {
      block(breakable: false, table(
        columns: (auto, 1fr),
        table.header([Points], [Rubric]),
        ..task.rubric.map(((points, criterion)) => (points, inline-markdown(criterion))).flatten(),
      ))
    }
  }
]
