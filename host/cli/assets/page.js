// Keeps a page current. The server renders everything, and sends the content again whenever it changes.

const TYPING_DELAY_MS = 150;
const RECONNECT_DELAY_MS = 2000;
const COPIED_MS = 1500;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const content = byId("content");

/** @type {EventSource | undefined} */
let source;
let nextConnection = 0;

/** Follows the current URL. A hidden tab lets go, since a browser opens only six connections to a server. */
function connect() {
  clearTimeout(nextConnection);
  source?.close();
  if (document.hidden) return;
  source = new EventSource(location.pathname + location.search);
  source.onmessage = (event) => {
    setLive(true);
    show(JSON.parse(event.data));
  };
  source.onerror = () => {
    setLive(false);
    connectAfter(RECONNECT_DELAY_MS);
  };
}

/** @param {number} delay */
function connectAfter(delay) {
  source?.close();
  clearTimeout(nextConnection);
  nextConnection = setTimeout(connect, delay);
}

/** @param {boolean} isLive */
function setLive(isLive) {
  byId("live").hidden = !isLive;
  byId("offline").hidden = isLive;
}

/** @param {string} html */
function show(html) {
  const next = document.createElement("template");
  next.innerHTML = html;
  showTimes(next.content);
  const focused = document.activeElement;
  const link = focused?.getAttribute("href");
  updateChildren(content, next.content);
  // Rows move as their states change. The focus stays with the link, not with its place.
  if (link && document.activeElement?.getAttribute("href") !== link) {
    const moved = content.querySelector(`a[href="${CSS.escape(link)}"]`);
    if (moved instanceof HTMLElement) moved.focus({ preventScroll: true });
  }
}

/**
 * Changes only what differs, so that the focus, the selection, typed text and scroll positions survive.
 * @param {Element} old
 * @param {ParentNode} next
 */
function updateChildren(old, next) {
  let current = old.firstChild;
  for (const wanted of [...next.childNodes]) {
    // A section with an ID is kept when others before it come or go.
    const kept = wanted instanceof Element && wanted.id ? old.querySelector(`:scope > #${wanted.id}`) : null;
    while (kept && current && current !== kept) {
      const gone = current;
      current = current.nextSibling;
      gone.remove();
    }
    if (!current || (!kept && current instanceof Element && current.id)) {
      old.insertBefore(wanted, current);
      continue;
    }
    const following = current.nextSibling;
    if (!current.isEqualNode(wanted)) update(current, wanted);
    current = following;
  }
  while (current?.nextSibling) current.nextSibling.remove();
  current?.remove();
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} next
 */
function update(old, next) {
  if (!(old instanceof Element && next instanceof Element && old.tagName === next.tagName)) {
    old.replaceWith(next);
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, next);
}

/**
 * Such as "in 4m 12s" or "3h ago". Only a countdown needs the second unit.
 * @param {number} milliseconds
 */
function fromNow(milliseconds) {
  const total = Math.round(Math.abs(milliseconds) / 1000);
  const amounts = [total / 86400, (total / 3600) % 24, (total / 60) % 60, total % 60].map(Math.floor);
  const first = amounts.findIndex((amount) => amount > 0);
  const parts = amounts.map((amount, index) => amount + "dhms".charAt(index)).slice(first);
  if (first < 0) return "now";
  return milliseconds > 0 ? `in ${parts.slice(0, 2).join(" ")}` : `${parts[0]} ago`;
}

/** @param {ParentNode} root */
function showTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const text = fromNow(Date.parse(time.dateTime) - Date.now());
    if (time.textContent !== text) time.textContent = text;
  }
  for (const bar of root.querySelectorAll("progress")) {
    const since = Date.parse(bar.dataset.since ?? "");
    bar.value = (Date.now() - since) / Math.max(Date.parse(bar.dataset.until ?? "") - since, 1) || 0;
  }
}

/** @param {HTMLFormElement} form */
function applyForm(form) {
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) if (value) query.set(name, String(value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  connectAfter(TYPING_DELAY_MS);
}

/** @param {Element} button */
async function copy(button) {
  const command = /** @type {Element} */ (button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(command.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    // A page that is not on loopback has no clipboard.
    getSelection()?.selectAllChildren(command);
    button.textContent = "Selected";
  }
  byId("announcement").textContent = button.textContent;
  setTimeout(() => {
    button.textContent = "Copy";
    byId("announcement").textContent = "";
  }, COPIED_MS);
}

/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * Focuses the next link in that direction, past any empty cells.
 * @param {HTMLTableCellElement} from
 * @param {[number, number]} direction
 */
function moveInGrid(from, [down, right]) {
  const rows = from.closest("table")?.rows;
  const row = from.closest("tr")?.rowIndex ?? 0;
  for (let step = 1; ; step++) {
    const cell = rows?.[row + step * down]?.cells[from.cellIndex + step * right];
    const link = cell?.querySelector("a");
    if (link || !cell) return link?.focus();
  }
}

document.addEventListener("keydown", (event) => {
  if (!(event.target instanceof Element) || event.altKey || event.ctrlKey || event.metaKey) return;
  const [cell, direction] = [event.target.closest(".grid td, .grid th"), ARROWS[event.key]];
  const filter = content.querySelector("input[type=search]");
  if (cell instanceof HTMLTableCellElement && direction) moveInGrid(cell, direction);
  else if (event.key === "/" && filter instanceof HTMLElement && event.target !== filter) filter.focus();
  else return;
  event.preventDefault();
});
for (const type of ["input", "submit"]) {
  content.addEventListener(type, (event) => {
    const form = event.target instanceof Element && event.target.closest("form");
    if (type === "submit") event.preventDefault();
    if (form) applyForm(form);
  });
}
content.addEventListener("click", (event) => {
  if (event.target instanceof Element && event.target.matches(".copy")) copy(event.target);
});
document.addEventListener("visibilitychange", connect);
setInterval(() => showTimes(content), 1000);
showTimes(content);
connect();
