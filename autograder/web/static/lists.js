// The script of every page except a task's. Each button or form records one action, and then
// reloads the page.

import { enqueueJob, recordAction } from "./server.js";

const SHORTCUTS = { u: "undo", r: "redo" };

async function recordAndReload(kind, body) {
  const response = await enqueueJob(() => recordAction(kind, body));
  if (!response) return;
  sessionStorage.setItem("status", response.message ?? "Saved");
  location.reload();
}

for (const element of document.querySelectorAll("[data-action]")) {
  const isForm = element.matches("form");
  element.addEventListener(isForm ? "submit" : "click", (event) => {
    event.preventDefault();
    const fields = isForm ? Object.fromEntries(new FormData(element)) : {};
    recordAndReload(element.dataset.action, { ...JSON.parse(element.dataset.body), ...fields });
  });
}

for (const kind of Object.values(SHORTCUTS)) {
  document.getElementById(kind).addEventListener("click", () => recordAndReload(kind));
}

addEventListener("keydown", (event) => {
  const isModified = event.ctrlKey || event.metaKey || event.altKey;
  const isTyping = event.target.matches("input, textarea, select");
  const kind = SHORTCUTS[event.key];
  if (kind && !isModified && !isTyping && !event.repeat) recordAndReload(kind);
});

// A page that is restored from the back/forward cache would show outdated grades.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});
