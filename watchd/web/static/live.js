// Keeps the parts marked data-live up to date, and says so when it cannot. The pages work without it.
import { patch } from "./patch.js";
import { guardLastTap, steadily } from "./steady.js";
import { localize } from "./times.js";

const EVERY_MS = 3000;
const HIDDEN_EVERY_MS = 15000;
const LATE_MS = 3000; // an answer is still awaited after this, for a slow network
const NO_ANSWER = "watchd does not answer.";
const lost = document.getElementById("lost");
let title = document.title;
let updatedAt = Date.now();
let request, timer;

function warn(why, signedOut = false) {
  const text = `${why} This page may be out of date. ${document.getElementById("updated").textContent.trim()}.`;
  const line = lost.querySelector("span");
  if (line.textContent !== text) line.textContent = text; // or a screen reader would say it again
  lost.querySelector("a").hidden = !signedOut;
  lost.hidden = false;
  document.title = `Out of date: ${title}`;
}

async function update(signal) {
  const late = setTimeout(warn, LATE_MS, NO_ANSWER);
  const reply = await fetch(location.href, { signal }).finally(() => clearTimeout(late));
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (reply.status === 401) return warn("You are signed out.", true);
  if (reply.status === 404) return warn("watchd no longer has this page.");
  if (!reply.ok) return warn(`${NO_ANSWER} The request got the status ${reply.status}.`);
  const parts = [...document.querySelectorAll("[data-live]")].map((part) => [part, page.getElementById(part.id)]);
  if (!parts.every(([, fresh]) => fresh)) return warn("Something other than watchd answers."); // such as a hotel's network
  localize(page);
  steadily(() => {
    for (const [part, fresh] of parts) patch(part, fresh);
    lost.hidden = true;
  });
  document.title = title = page.title;
  updatedAt = Date.now();
}

async function poll() {
  clearTimeout(timer);
  request?.abort();
  const own = (request = new AbortController());
  const limit = setTimeout(() => own.abort(), 5 * LATE_MS);
  await update(own.signal).catch(() => own === request && warn(NO_ANSWER));
  clearTimeout(limit);
  if (own !== request) return;
  timer = setTimeout(poll, document.hidden ? HIDDEN_EVERY_MS : EVERY_MS);
  dispatchEvent(new Event("updated"));
}

// Timers stand still while a device sleeps, and not every device says that it has woken.
function warnIfOld() {
  if (document.hidden || !lost.hidden || Date.now() - updatedAt < EVERY_MS + 2 * LATE_MS) return false;
  warn("Reconnecting.");
  return true;
}

localize(document);
// The answer to a form is for this once: a reload or a bookmark must not give it again.
history.replaceState(null, "", location.href.replace(/[?&]done=\w+(?=#|$)/, ""));
// After Back, a browser shows what was typed into a filter, and not what the list is filtered by.
addEventListener("pageshow", () => document.querySelectorAll("form[role=search]").forEach((form) => form.reset()));

if (document.querySelector("main [data-live]")) {
  lost.querySelector("a").href = location.pathname + location.search;
  timer = setTimeout(poll, EVERY_MS);
  setInterval(() => warnIfOld() && poll(), 500);
  addEventListener("online", poll);
  addEventListener("offline", () => warn("This device is offline."));
  document.addEventListener("visibilitychange", () => {
    warnIfOld();
    if (!document.hidden) poll();
  });
}

guardLastTap(); // last, as a browser that blocks cookies refuses it
