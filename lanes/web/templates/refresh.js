// Fetches the page again, and swaps the parts that changed. A part in which text is selected waits.
const LINKS = "a[href]", SCROLLERS = ".scroll";

function swap(part, next) {
  const selection = getSelection();
  if (part.isEqualNode(next) || (!selection.isCollapsed && selection.containsNode(part, true))) return;
  const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const offsets = [...part.querySelectorAll(SCROLLERS)].map(box => box.scrollLeft);
  part.replaceChildren(...next.childNodes);
  part.querySelectorAll(SCROLLERS).forEach((box, place) => { box.scrollLeft = offsets[place] ?? 0; });
  [...part.querySelectorAll(LINKS)].find(link => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

// A link that is swapped between press and release would lose its click.
let pressed = false;
addEventListener("pointerdown", event => { pressed = event.button === 0; });
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => { pressed = false; });

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  if (reply.status === 401 || (reply.ok && document.getElementById("message"))) return location.reload();
  if (!reply.ok && !document.getElementById("message")) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (pressed) return;
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-live]")) swap(part, page.getElementById(part.id) ?? part);
}

(async () => {
  const stalled = document.getElementById("stalled");
  while (document.querySelector("main [data-live]")) {
    await new Promise(wake => setTimeout(wake, 2000));
    if (!document.hidden) stalled.hidden = await refresh().then(() => true, () => false);
  }
})();
