// Puts the times on a page into the reader's zone. watchd writes each like "5 Jan 2027 09:30 UTC", also in sentences.
const TIME = /\b(\d{1,2}) ([A-Z][a-z]{2}) (\d{4}) (\d\d):(\d\d)(?::(\d\d))? UTC\b/g;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const VERBATIM = "pre, code, h1, a, option, textarea"; // commands and names
const formats = new Map();

function local(text, day, month, year, hour, minute, second) {
  if (!MONTHS.includes(month)) return text;
  const time = new Date(Date.UTC(year, MONTHS.indexOf(month), day, hour, minute, second ?? 0));
  const options = { day: "numeric", month: "short", hour: "numeric", minute: "2-digit", timeZoneName: "short" };
  if (second) options.second = "2-digit";
  if (time.getFullYear() !== new Date().getFullYear()) options.year = "numeric";
  const kind = Object.keys(options).join();
  if (!formats.has(kind)) formats.set(kind, new Intl.DateTimeFormat(undefined, options));
  return formats.get(kind).format(time);
}

export function localize(page) {
  const texts = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (text.data.includes(" UTC") && !text.parentElement.closest(VERBATIM)) text.data = text.data.replace(TIME, local);
  }
  for (const each of page.querySelectorAll("[title]")) each.title = each.title.replace(TIME, local);
}
