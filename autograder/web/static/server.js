// The HTTP client. It sends one request at a time, and retries each until the server responds.

const RETRY_DELAY_MS = 500;
const RETRY_MESSAGE = "Not saved yet: the server does not respond. Retrying…";
const HTTP_CONFLICT = 409; // the body is an error message for the marker
const HTTP_BAD_GATEWAY = 502; // from this status on, a proxy reports that the server is down

const rootUrl = document.body.dataset.rootUrl;
const statusElement = document.querySelector("#status");
const areNamesShown = Boolean(new URLSearchParams(location.search).get("names"));
let jobQueue = Promise.resolve();
let pendingJobCount = 0;

export function buildUrl(path, parameters = {}) {
  const namesParameter = areNamesShown ? { names: 1 } : {};
  return `${rootUrl}${path}?${new URLSearchParams({ ...namesParameter, ...parameters })}`;
}

function showStatus(message) {
  statusElement.textContent = message;
  statusElement.className = "";
}

export function showError(message) {
  statusElement.textContent = message;
  statusElement.className = "error";
}

export function clearRetryMessage() {
  if (statusElement.textContent === RETRY_MESSAGE) showStatus("");
}

export function generateKey() {
  const numbers = crypto.getRandomValues(new Uint32Array(4));
  return Array.from(numbers, (number) => number.toString(16).padStart(8, "0")).join("");
}

// Returns the parsed response. If the server rejects the request, shows why and returns null.
export async function postJson(path, body) {
  for (;;) {
    try {
      const response = await fetch(buildUrl(path), { method: "POST", body: JSON.stringify(body) });
      if (response.ok) return await response.json();
      if (response.status < HTTP_BAD_GATEWAY) {
        const hasMessage = response.status === HTTP_CONFLICT;
        showError(`Request failed: ${hasMessage ? await response.text() : response.statusText}`);
        return null;
      }
    } catch {
      // The server is down, or its response was truncated.
    }
    showError(RETRY_MESSAGE);
    await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
}

// `kind` is a key of REQUEST_TYPES in app.py.
export async function recordAction(kind, body = {}) {
  showStatus("Saving…");
  const response = await postJson(`do/${kind}`, { key: generateKey(), ...body });
  if (response) showStatus(response.message ?? "Saved");
  return response;
}

// Runs `job` after all earlier jobs, and returns a promise of its result.
export function enqueueJob(job) {
  pendingJobCount += 1;
  jobQueue = jobQueue
    .then(job)
    .catch((error) => showError(`Request failed: ${error}`))
    .finally(() => (pendingJobCount -= 1));
  return jobQueue;
}

export async function navigateWhenIdle(url) {
  await jobQueue;
  location.assign(url);
}

addEventListener("beforeunload", (event) => {
  if (pendingJobCount) event.preventDefault();
});

document.querySelector("#toggle-names").addEventListener("click", () => {
  const url = new URL(location);
  if (areNamesShown) url.searchParams.delete("names");
  else url.searchParams.set("names", 1);
  navigateWhenIdle(url);
});

// An action that leads to another page leaves its message for that page.
showStatus(sessionStorage.getItem("status") ?? "");
sessionStorage.removeItem("status");
