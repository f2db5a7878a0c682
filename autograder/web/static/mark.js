// The script of one task's page. It displays one answer at a time, and saves each change at once.

import {
  buildUrl,
  clearRetryMessage,
  enqueueJob,
  generateKey,
  navigateWhenIdle,
  postJson,
  recordAction,
  showError,
} from "./server.js";

const COMMENT_SAVE_DELAY_MS = 1000;
const RUBRIC_CHECK_INTERVAL_MS = 5000;
const POINTS_INPUTS = ".row-points, #points";

const getElement = (selector) => document.querySelector(selector);
const listElements = (selector) => [...document.querySelectorAll(selector)];
const roundPoints = (points) => Math.round(points * 100) / 100;
const parseNumber = (text) => (text.trim() ? Number(text.replace(",", ".")) : NaN);

const urlParameters = new URLSearchParams(location.search);
const taskName = getElement("main").dataset.task;
const visitedIds = [];
let answer = null; // the displayed answer; `build_answer_response` in views.py lists its fields
let isNavigating = false; // input is ignored while true, since the next answer is not visible yet
let commentTimer;

// Display

function renderPoints() {
  let total = 0;
  for (const row of listElements("#rubric li")) {
    const share = answer.shares?.[row.dataset.key] ?? 0;
    const points = share * row.dataset.points;
    row.classList.toggle("full-credit", share === 1);
    row.classList.toggle("partial-credit", share > 0 && share < 1);
    row.querySelector(".toggle-row").setAttribute("aria-pressed", share > 0);
    row.querySelector(".row-points").value = share ? roundPoints(points) : "";
    total += points;
  }
  total = Math.min(Math.max(total, 0), answer.targets[0].max_score);
  getElement("#points").value = answer.shares ? roundPoints(total) : (answer.points ?? "");
}

async function loadPreview(details) {
  const { previewUrl } = details.dataset;
  if (!previewUrl || !details.open) return;
  delete details.dataset.previewUrl;
  const container = details.lastElementChild;
  container.textContent = "Loading…";
  try {
    const response = await fetch(previewUrl);
    container.innerHTML = (await response.json()).html;
  } catch {
    container.textContent = "The preview did not load. Close it, and open it again.";
    details.dataset.previewUrl = previewUrl;
  }
}

// `request` has the fields of `_OpenAnswerRequest` in app.py.
async function openAnswer(request) {
  const response = await postJson(`task/${taskName}/open`, request);
  if (!response) return;
  getElement("#shown").innerHTML = response.html;
  answer = response.answer;
  getElement("#answer").focus();
  const url = new URL(location);
  url.searchParams.delete("student");
  url.searchParams.delete("earlier");
  if (answer) {
    if (answer.earlierResultId) url.searchParams.set("earlier", answer.earlierResultId);
    url.searchParams.set("student", answer.anonymousId);
    if (visitedIds.at(-1) !== answer.anonymousId) visitedIds.push(answer.anonymousId);
    getElement("#comment").value = answer.comment;
    renderPoints();
  }
  history.replaceState(null, "", url);
  clearRetryMessage();
}

// Opens the same attempt again. `anonymousId` may be that of an identical answer.
function reopenAnswer(anonymousId = answer?.anonymousId) {
  return openAnswer({ anonymous_id: anonymousId, earlier_result_id: answer?.earlierResultId });
}

// Only shows a notice, since replacing the rubric would take the focus from a marker who is typing.
async function checkRubric() {
  if (!answer || isNavigating || !getElement("#rubric li")) return;
  const version = answer.rubricVersion;
  const response = await fetch(buildUrl(`task/${taskName}/rubric`, { version })).catch(() => null);
  const { notice } = response?.ok ? await response.json() : {};
  if (notice && !isNavigating && answer?.rubricVersion === version) showError(notice);
}

// Navigation

// Runs `navigate` once all changes are saved. If a save failed, the page stays on the answer.
// If a saved grade is conflicting or outdated, the page opens that answer instead.
async function navigateAfterSaving(navigate) {
  if (isNavigating) return;
  isNavigating = true;
  saveComment();
  const currentAnswer = answer;
  await enqueueJob(async () => {
    const { unresolvedId, hasSaveFailed } = currentAnswer ?? {};
    if (hasSaveFailed) currentAnswer.hasSaveFailed = false;
    else if (unresolvedId) await reopenAnswer(unresolvedId);
    else await navigate();
  });
  isNavigating = false;
}

// Returns to the review queue instead, if the marker came from there.
async function openNextAnswer() {
  if (!urlParameters.get("queue")) {
    return navigateAfterSaving(() => openAnswer({ previous_id: answer?.anonymousId }));
  }
  let isSaved = false;
  await navigateAfterSaving(() => (isSaved = true));
  if (isSaved) navigateWhenIdle(buildUrl("queue"));
}

function openPreviousAnswer() {
  const index = visitedIds.length - (answer ? 2 : 1);
  if (index < 0) return;
  navigateAfterSaving(() => openAnswer({ anonymous_id: visitedIds.splice(index)[0] }));
}

// `kind` is "undo" or "redo". The page then shows the answer whose grade changed.
async function revertAction(kind) {
  let otherTaskUrl;
  if (answer) answer.unresolvedId = null;
  await navigateAfterSaving(async () => {
    const response = await recordAction(kind);
    if (!response) return;
    const { task, anonymousId, earlierResultId } = response;
    if (!task) {
      await reopenAnswer();
    } else if (task === taskName) {
      await openAnswer({ anonymous_id: anonymousId, earlier_result_id: earlierResultId });
    } else {
      sessionStorage.setItem("status", response.message);
      const attempt = earlierResultId ? { earlier: earlierResultId } : {};
      otherTaskUrl = buildUrl(`task/${task}`, { student: anonymousId, ...attempt });
    }
  });
  if (otherTaskUrl) navigateWhenIdle(otherTaskUrl);
}

// Grades

// `fields` are those of `SaveGradeRequest` in requests.py.
function sendSaveRequest(fields) {
  const savedAnswer = answer;
  const includesDuplicates = getElement("#include-duplicates")?.checked;
  const targets = includesDuplicates ? savedAnswer.targets : savedAnswer.targets.slice(0, 1);
  const isCommentOnly = "comment" in fields && Object.keys(fields).length === 1;
  enqueueJob(async () => {
    const body = { targets, rubric_version: savedAnswer.rubricVersion, ...fields };
    const response = await recordAction("save", body);
    savedAnswer.hasSaveFailed = !response;
    if (!response) return;
    for (const target of targets) target.seen_action_ids.push(response.actionId);
    if (!isCommentOnly) savedAnswer.unresolvedId = response.unresolvedId;
    if (response.message) {
      showError(response.message);
      navigateAfterSaving(() => {}); // reopens the unresolved answer, with the current rubric
    } else if (savedAnswer.unresolvedId) {
      showError("Saved, but the answer or its grade changed in the meantime. Review it again.");
    }
  });
}

// Rubric rows are saved as a draft until the marker moves on, so no incomplete grade is exported.
function saveGrade({ isFinal }) {
  const grade = answer.shares ? { shares: { ...answer.shares } } : { points: answer.points };
  answer.isFinal ||= isFinal;
  answer.isUnsaved = false;
  sendSaveRequest({ ...grade, is_draft: !answer.isFinal, ...takeUnsavedComment() });
  renderPoints();
}

function setShare(row, share) {
  answer.shares = { ...answer.shares, [row.dataset.key]: share };
  saveGrade({ isFinal: false });
}

function toggleShare(row, share) {
  if (row) setShare(row, answer.shares?.[row.dataset.key] === share ? 0 : share);
}

// Saves the points that were typed into `input`. Returns false if they are invalid.
function saveTypedPoints(input) {
  if (!input.dataset.isEdited) return true;
  const row = input.closest("li");
  const maxPoints = Number(row ? row.dataset.points : answer.targets[0].max_score);
  const points = row && !input.value.trim() ? 0 : parseNumber(input.value);
  const share = points === 0 ? 0 : points / maxPoints;
  if (!(share >= 0 && share <= 1)) {
    showError(`Enter a number from 0 to ${maxPoints}.`);
    return false;
  }
  delete input.dataset.isEdited;
  if (row) {
    setShare(row, share);
  } else {
    answer.shares = null;
    answer.points = points;
    saveGrade({ isFinal: true });
  }
  return true;
}

function finalizeGrade() {
  if (!listElements(POINTS_INPUTS).every(saveTypedPoints)) return;
  const hasGrade = answer.shares || answer.points !== null;
  if (hasGrade && (!answer.isFinal || answer.isUnsaved)) saveGrade({ isFinal: true });
  if (answer.isFinal) openNextAnswer();
  else showError("This answer has no grade. Enter one, or press s to skip it.");
}

function giveZeroPoints() {
  if (!getElement("#rubric li")) return;
  answer.shares = {};
  saveGrade({ isFinal: true });
  openNextAnswer();
}

function keepPreviousGrade() {
  if (!getElement("#keep")) return;
  sendSaveRequest({ keep_previous: true });
  openNextAnswer();
}

function restoreAutomaticGrade() {
  sendSaveRequest({ restore_automatic: true });
  navigateAfterSaving(reopenAnswer);
}

// If `row` is null, the dialog adds a rubric row.
function openRubricDialog(row) {
  const dialog = getElement("dialog");
  const form = dialog.firstElementChild;
  const { text: textInput, points: pointsInput } = form.elements;
  textInput.value = row ? row.dataset.text : "";
  pointsInput.value = row ? Number(row.dataset.points) : "";
  form.onsubmit = (event) => {
    if (event.submitter.value === "cancel") return;
    const edit = {
      task: taskName,
      row: row?.dataset.key ?? generateKey(),
      text: textInput.value,
      points: parseNumber(pointsInput.value),
    };
    navigateAfterSaving(async () => {
      const response = await recordAction("rubric", edit);
      if (response) await reopenAnswer();
    });
  };
  dialog.showModal();
}

// Comments

function isCommentEdited() {
  return Boolean(answer) && getElement("#comment").value !== answer.comment;
}

// Returns { comment } if the comment must be saved, and else {}. It counts as saved afterwards.
function takeUnsavedComment() {
  clearTimeout(commentTimer);
  const isUnsaved = isCommentEdited() || answer.isCommentUnsaved;
  answer.comment = getElement("#comment").value;
  answer.isCommentUnsaved = false;
  return isUnsaved ? { comment: answer.comment } : {};
}

function saveComment() {
  if (isCommentEdited()) sendSaveRequest(takeUnsavedComment());
}

// Returns the paragraph that is being typed. It filters the shared comments, and one replaces it.
function getCommentQuery() {
  const textarea = getElement("#comment");
  const lastParagraph = textarea.value.split("\n\n").at(-1);
  const sharedComments = listElements("#shared-comments button").map((item) => item.textContent);
  const isUnchanged = textarea.value === textarea.dataset.valueOnFocus;
  return isUnchanged || sharedComments.includes(lastParagraph.trim()) ? "" : lastParagraph;
}

function filterSharedComments() {
  const words = getCommentQuery().toLowerCase().split(/\s+/);
  for (const button of listElements("#shared-comments button")) {
    button.hidden = !words.every((word) => button.textContent.toLowerCase().includes(word));
  }
}

function insertSharedComment(text) {
  const textarea = getElement("#comment");
  const prefixLength = textarea.value.length - getCommentQuery().length;
  const prefix = textarea.value.slice(0, prefixLength).trim();
  textarea.value = prefix.includes(text) ? prefix : [prefix, text].filter(Boolean).join("\n\n");
  saveComment();
  filterSharedComments();
}

// Events

function focusPointsInput() {
  getElement("#points").focus();
  getElement("#points").select();
}

const PAGE_SHORTCUTS = {
  u: () => revertAction("undo"),
  r: () => revertAction("redo"),
  b: openPreviousAnswer,
};
const ANSWER_SHORTCUTS = {
  Enter: finalizeGrade,
  s: openNextAnswer,
  k: keepPreviousGrade,
  w: () => getElement("main").classList.toggle("wide"),
  c: () => getElement("#comment").focus(),
  p: focusPointsInput,
};
const BUTTON_HANDLERS = {
  next: finalizeGrade,
  skip: openNextAnswer,
  keep: keepPreviousGrade,
  back: openPreviousAnswer,
  restore: restoreAutomaticGrade,
  undo: PAGE_SHORTCUTS.u,
  redo: PAGE_SHORTCUTS.r,
};

function findShortcutHandler({ key, code, shiftKey }) {
  if (PAGE_SHORTCUTS[key]) return PAGE_SHORTCUTS[key];
  if (!answer) return null;
  if (ANSWER_SHORTCUTS[key]) return ANSWER_SHORTCUTS[key];
  // Unlike `key`, `code` does not depend on the keyboard layout or on Shift.
  const digit = Number(/^(?:Digit|Numpad)(\d)$/.exec(code)?.[1]);
  if (Number.isNaN(digit)) return null;
  if (digit === 0) return giveZeroPoints;
  return () => toggleShare(listElements("#rubric li")[digit - 1], shiftKey ? 0.5 : 1);
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target.closest("dialog") || event.altKey) return;
  if (isNavigating) {
    if (key.length === 1 || key === "Enter") event.preventDefault();
    return;
  }
  const isModified = event.ctrlKey || event.metaKey;
  if (target.matches("textarea, input:not([type=checkbox])")) {
    if (key === "Escape") getElement("#answer").focus();
    else if (key === "Enter" && (isModified || target.matches("input"))) finalizeGrade();
    return;
  }
  const activatesTarget = key === "Enter" && target.matches("a, button, summary");
  if (isModified || event.repeat || activatesTarget) return;
  const handleShortcut = findShortcutHandler(event);
  if (!handleShortcut) return;
  handleShortcut();
  event.preventDefault();
});

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button || isNavigating || button.closest("dialog")) return;
  if (button.matches(".edit-row")) return openRubricDialog(button.closest("li"));
  if (button.matches(".toggle-row")) toggleShare(button.closest("li"), 1);
  else if (button.closest("#shared-comments")) insertSharedComment(button.textContent);
  else BUTTON_HANDLERS[button.id]?.();
  getElement("#answer").focus({ preventScroll: true });
});

addEventListener("input", ({ target }) => {
  if (target.matches(POINTS_INPUTS)) target.dataset.isEdited = "true";
  if (target.matches("#comment")) {
    filterSharedComments();
    clearTimeout(commentTimer);
    commentTimer = setTimeout(saveComment, COMMENT_SAVE_DELAY_MS);
  }
});

addEventListener("focusin", ({ target }) => {
  if (target.matches("#comment")) target.dataset.valueOnFocus = target.value;
});

addEventListener("focusout", ({ target }) => {
  if (isNavigating) return;
  if (target.matches(POINTS_INPUTS)) saveTypedPoints(target);
  if (target.matches("#comment")) saveComment();
});

addEventListener("toggle", ({ target }) => loadPreview(target), { capture: true });

addEventListener("beforeunload", (event) => {
  if (isCommentEdited()) event.preventDefault();
});

const initialId = Number(urlParameters.get("student")) || null;
const initialResultId = Number(urlParameters.get("earlier")) || null;
navigateAfterSaving(() => {
  return openAnswer({ anonymous_id: initialId, earlier_result_id: initialResultId });
});
setInterval(checkRubric, RUBRIC_CHECK_INTERVAL_MS);
