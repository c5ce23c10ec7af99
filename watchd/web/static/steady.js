// Nothing moves under a finger. Around a change, it holds the card or button in view where it was.
// A control that still ends up where another was takes no taps until the reader has had time to see it.
const CONTROLS = "a[href], button, summary, select, input";
const BUTTON = "form[method=post] button";
const ANCHORS = [`[data-keep] ${BUTTON}`, "[data-keep]", `main ${BUTTON}`]; // the first of these that is in view
const SEEN_MS = 1500;
const SECOND_TAP_MS = 4000;
const GAP_MS = 120_000; // how long a gap above the page may hold it in place
const { style } = document.querySelector("main");
let gapSince;

function inView(selector) {
  const shown = [...document.querySelectorAll(selector)].filter((it) => !it.closest("details:not([open]) > :not(summary)"));
  const boxes = shown.map((each) => [each, each.getBoundingClientRect()]);
  return boxes.filter(([, box]) => box.width && box.bottom > 0 && box.top < innerHeight);
}

function holdAt(anchor, top, mayLeaveGap) {
  const shift = () => Math.round(anchor.getBoundingClientRect().top - top);
  if (shift() > 0) document.body.style.minHeight = `${scrollY + innerHeight + shift()}px`; // room to scroll into
  scrollBy(0, shift());
  if (shift() >= 0 || !mayLeaveGap) return;
  if (!style.marginTop) gapSince = Date.now();
  style.marginTop = `${(parseFloat(style.marginTop) || 0) - shift()}px`; // already at the top
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function guard(control, tookAButtonsPlace, ms = SEEN_MS) {
  const mark = (control.dataset.moved = String(performance.now()));
  const release = () => setTimeout(() => control.dataset.moved === mark && delete control.dataset.moved, ms);
  if (!tookAButtonsPlace) return release();
  // The reader may have looked away, meaning to press the other one.
  for (const kind of ["pointerdown", "wheel", "keydown"]) addEventListener(kind, release, { once: true });
}

// A second tap may come late, and by then the page that follows a form may have another button there.
export function guardLastTap() {
  const last = JSON.parse(sessionStorage.getItem("tapped"));
  sessionStorage.removeItem("tapped");
  for (const [button, box] of last ? inView(BUTTON) : []) if (overlap(last, box)) guard(button, false, SECOND_TAP_MS);
  addEventListener("click", ({ target, detail: taps }) => {
    if (taps && target.matches(`[action^="/do/"] button`) && target.form.checkValidity()) {
      sessionStorage.setItem("tapped", JSON.stringify(target.getBoundingClientRect()));
    }
  });
}

export function steadily(change) {
  const before = new Map(inView(CONTROLS));
  const anchors = ANCHORS.flatMap(inView);
  const focused = document.activeElement;
  for (const [item, box] of [...document.querySelectorAll("[data-keep]")].map((it) => [it, it.getBoundingClientRect()])) {
    item.style.minHeight = `${box.height}px`;
  }

  change();
  const gapIsOld = style.marginTop && Date.now() - gapSince > GAP_MS; // or a page left open would slide out of view
  if (gapIsOld) style.marginTop = "";

  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  const [anchor, box] = anchors.find(([each]) => each.isConnected) ?? [];
  if (anchor) holdAt(anchor, box.top, !gapIsOld);
  for (const [control, now] of inView(CONTROLS)) {
    const was = before.get(control);
    if (was && Math.abs(was.top - now.top) < 1 && Math.abs(was.left - now.left) < 1) continue;
    const others = [...before].filter(([other, box]) => other !== control && overlap(box, now));
    if (others.length) guard(control, control.matches(BUTTON) && others.some(([other]) => other.matches(BUTTON)));
  }
}
