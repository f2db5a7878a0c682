// The layout of the handout and the key, and the elements that are generated from `gailkit release`'s data.

#let data = json(bytes(sys.inputs.data))
#let blue = rgb("#0072b2")
#let green = rgb("#009e73")
#let orange = rgb("#d55e00")
#let grey = rgb("#6b6b6b")
#let panel = block.with(fill: luma(246), inset: 8pt, radius: 3pt, width: 100%)

#let document-layout(title, body) = {
  set document(title: data.course + ": " + title, date: none)
  set page(paper: "a4", margin: (x: 2.3cm, y: 2.2cm), numbering: "1")
  set text(font: "Libertinus Serif", size: 10.5pt, lang: "en")
  set par(justify: true)
  set heading(numbering: "1.1")
  set table(stroke: (_, y) => if y == 0 { (bottom: 0.5pt) }, inset: (x: 5pt, y: 3.5pt))
  show heading: set text(fill: blue)
  show heading: set block(above: 1.5em, below: 0.8em)
  show table: set par(justify: false)
  show table.cell.where(y: 0): strong
  show raw.where(block: true): it => panel(breakable: false, { set par(justify: false); it })
  // A line may break between the words of a command, but not within one or before an option's value.
  show raw.where(block: false): it => {
    it.text.matches(regex("--\\S+( [^-\\s]\\S*)?|\\S+")).map(match => box(match.text)).join(" ")
  }
  show figure.caption: set text(size: 9.5pt)
  let logo = if data.logo != none { image("/" + data.logo, height: 1.3cm) }
  grid(columns: (1fr, auto), align: horizon, text(12pt, grey, data.course), logo)
  block(above: 0.8em, below: 1em, text(21pt, weight: "bold", title))
  body
}

// On paper a link cannot be followed, so its URL is printed in a footnote.
#let render-link(url, body) = {
  link(url, text(blue, body))
  if body != [#url] { footnote(link(url, url)) }
}

// Shows an image at its natural size, but no wider than the text and no higher than 8 cm.
#let render-image(path) = layout(container => {
  let size = measure(image(path))
  let factor = calc.min(1, container.width / size.width, 8cm / size.height)
  align(center, image(path, width: factor * size.width))
})

#let render-formula(formula) = image(bytes(formula.svg), format: "svg", alt: formula.text, width: formula.width * 1pt)

#let markdown(node) = {
  let children = node.children.map(markdown)
  let renderers = (
    paragraph: () => children.join() + parbreak(),
    strong: () => strong(children.join()),
    em: () => emph(children.join()),
    code_inline: () => raw(node.text),
    fence: () => raw(node.text.trim("\n"), block: true),
    code_block: () => raw(node.text.trim("\n"), block: true),
    heading: () => strong(children.join()) + parbreak(),
    bullet_list: () => list(..children),
    ordered_list: () => enum(start: node.attributes.at("start", default: 1), ..children),
    softbreak: () => [ ],
    hardbreak: () => linebreak(),
    s: () => strike(children.join()),
    hr: () => line(length: 100%, stroke: 0.5pt + grey),
    blockquote: () => quote(block: true, children.join()),
    link: () => render-link(node.attributes.href, children.join()),
    image: () => render-image("/" + node.attributes.src),
    formula: () => box(baseline: node.depth * 1pt, render-formula(node)),
    display_formula: () => align(center, block(render-formula(node))),
    table: () => {
      let (header, ..rows) = node.children.map(part => part.children).flatten()
      let get-alignment(cell) = cell.attributes.at("style", default: "left").split(":").last()
      align(center, table(
        columns: header.children.len(),
        align: header.children.map(cell => (left: left, center: center, right: right).at(get-alignment(cell))),
        table.header(..header.children.map(markdown)),
        ..rows.map(row => row.children.map(markdown)).flatten(),
      ))
    },
  )
  renderers.at(node.type, default: () => node.text + children.join())()
}

// Renders one paragraph of Markdown, without the paragraph break after it.
#let inline-markdown(node) = markdown(node.children.first().children.first())

// Renders a table of statements. They have a `lines` key only if the reader may see line numbers.
#let pseudocode(statements, show-alternatives: false) = {
  let has-lines = "lines" in statements.first()
  let line-columns = if show-alternatives { ("lines", "others") } else if has-lines { ("lines",) } else { () }
  let titles = (lines: [Lines], others: [Or])
  block(breakable: false, table(
    columns: (auto, 1fr) + (auto,) * line-columns.len(),
    table.header([], [Statement], ..line-columns.map(key => titles.at(key))),
    ..statements.map(statement => (
      text(grey, statement.label),
      pad(left: statement.depth * 1.4em, inline-markdown(statement.text)),
      ..line-columns.map(key => statement.at(key).replace("-", "–")),
    )).flatten(),
  ))
}

#let listing(lab) = for excerpt in lab.listing {
  show raw.line: line => {
    box(width: 2em, align(right, text(grey, str(excerpt.first + line.number - 1))))
    h(1em)
    line.body
  }
  show raw: set text(size: 6.9pt)
  show raw: set par(leading: 0.55em)
  raw(excerpt.code, lang: "python", block: true)
}

#let script-outline(lab) = table(
  columns: (auto, auto, 1fr),
  table.header([In #raw(lab.script)], [Lines], [Purpose]),
  ..lab.outline.map(((name, lines, purpose)) => (
    raw(name), lines.replace("-", "–"), inline-markdown(purpose),
  )).flatten(),
)

#let task-heading(task) = block(sticky: true, above: 1.4em, {
  strong[Task #task.number: #task.title]
  h(1fr)
  text(grey, if task.solved [handed out solved] else [#task.points points])
})

#let tasks(lab) = {
  for task in lab.tasks {
    task-heading(task)
    if task.solved [This is already done for you, and carries no points.] else {
      markdown(task.prompt)
      if task.marking.children.len() > 0 { text(9.5pt, grey, markdown(task.marking)) }
    }
  }
}

#let how-code-is-marked(lab) = {
  let open-exercises = lab.tasks.filter(task => task.is-exercise and not task.solved)
  let tolerances = open-exercises.map(task => task.limits.at("tolerance", default: none)).filter(tolerance => tolerance != none)
  if open-exercises.len() > 0 [
    == How code is marked

    Each exercise is checked separately, by its return values, with partial credit. Any implementation that gives the
    correct values earns full points.
    #if tolerances.len() > 0 {
      let tolerance = calc.min(..tolerances)
      [A value is correct if it is within #tolerance of the exact one, or within #(100 * tolerance)% for values above 1.]
    }
  ]
}

// Describes a lab's prerequisites, which are assigned with it, assigned earlier or handed out solved.
#let builds-on(lab) = {
  let format-names(names) = names.dedup().map(raw).join(", ", last: " and ")
  let earlier-tasks = lab.borrowed.filter(task => task.carried)
  let current-tasks = lab.borrowed.filter(task => not task.carried)
  [This lab runs the code of #format-names(lab.needs)#if lab.borrowed.len() == 0 [, which comes complete]. ]
  if earlier-tasks.len() > 0 [
    It needs your #format-names(earlier-tasks.map(task => task.name)) from the earlier assignment. Paste each over
    its stub, in that file or in the notebook, and fix it if necessary. That carries no points here.
  ]
  if current-tasks.len() > 0 [
    Complete #format-names(current-tasks.map(task => task.name)) first. The script takes your work from that file.
    The notebook also finds it in a saved #format-names(current-tasks.map(task => task.lab + ".ipynb")) in the same directory;
    on Colab, upload yours under _Files_ after unzipping, and submit every notebook.
  ]
}

#let in-the-notebook(lab) = [
  If you work in #raw(lab.name + ".ipynb"), run this chapter's commands there too, with their options
  as one string: #raw("train(" + lab.script.replace(".py", "") + ", \"--seed 1 --steps 20000\")").
]

#let is-set(lab, name) = lab.tasks.any(task => task.name == name)

// Draws a line plot. Each entry of `series` is a stroke and its (x, y) points.
#let plot(title, series, x-ticks, y-ticks, width: 4.3cm, height: 3cm) = {
  let to-fraction(value, ticks) = (value - ticks.first()) / (ticks.last() - ticks.first())
  let to-position((x, y)) = (to-fraction(x, x-ticks) * width, (1 - to-fraction(y, y-ticks)) * height)
  set text(size: 7.5pt)
  pad(left: 0.9cm, bottom: 0.45cm, top: 0.6cm, box(width: width, height: height, {
    place(top + center, dy: -0.5cm, text(9pt, title))
    for y in y-ticks {
      let dy = to-position((0, y)).at(1)
      place(top + left, dy: dy, line(length: width, stroke: 0.4pt + luma(215)))
      place(top + right, dx: -width - 3pt, dy: dy - 2.5pt, [#y])
    }
    for x in x-ticks {
      let label = box(width: 1cm, align(center, if x == 0 [0] else [#(x / 1000)k]))
      place(top + left, dx: to-position((x, 0)).at(0) - 0.5cm, dy: height + 4pt, label)
    }
    for (stroke, points) in series {
      let (first, ..rest) = points.map(to-position)
      place(top + left, curve(stroke: stroke, curve.move(first), ..rest.map(curve.line)))
    }
  }))
}
