// Keeps the parts marked data-live up to date. The pages work without it.
const EVERY_MS = 3000;
const CONTROLS = "a, button";
let touchedAt = 0;

// A button must not move, or become another's, under someone who is about to press it.
for (const kind of ["pointerdown", "pointermove"]) {
  addEventListener(kind, (event) => {
    if (event.target.closest?.("button")) touchedAt = Date.now();
  });
}

const identity = (control) => control.href ?? `${control.form.getAttribute("action")} ${control.form.elements.id?.value}`;

function replace(part, fresh) {
  if (!fresh || fresh.innerHTML === part.innerHTML) return;
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  part.replaceWith(fresh);
  [...fresh.querySelectorAll(CONTROLS)].find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (reply.status === 401) return location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.title = page.title;
  if (Date.now() - touchedAt < EVERY_MS || !getSelection().isCollapsed) return;
  for (const part of document.querySelectorAll("[data-live]")) replace(part, page.getElementById(part.id));
}

async function loop() {
  const stale = document.getElementById("stale");
  await refresh().then(() => (stale.hidden = true), () => (stale.hidden = false));
  setTimeout(loop, document.hidden ? 5 * EVERY_MS : EVERY_MS);
}

setTimeout(loop, EVERY_MS);
