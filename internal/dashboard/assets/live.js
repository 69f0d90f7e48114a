// The theme switch and live updates. Every page works without them.
"use strict";

const root = document.documentElement;
try {
  root.dataset.theme = localStorage.theme ?? "";
} catch {
  // Storage is blocked, so the system's theme holds.
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  try {
    localStorage.theme = root.dataset.theme;
  } catch {
    // The choice then lasts for this page.
  }
}

// keyOf tells a node from its siblings, whatever its place. A row is known by its first link.
function keyOf(node) {
  const link = node.nodeName === "TR" || node.nodeName === "LI" ? node.querySelector("a[href]") : null;
  const name = node.getAttribute?.("id") ?? node.dataset?.key ?? (link?.closest("th") ? null : link?.getAttribute("href"));
  return `${node.nodeName} ${name ?? ""}`;
}

// patch changes only what differs, so focus, selection, scrolling, open rows
// and a half-filled form all survive.
function patch(old, fresh) {
  if (old.nodeName === "FORM" || old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  // A visit that has just failed opens to say why.
  if (fresh.open && fresh.dataset.fate !== old.dataset.fate) old.open = true;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const spare = Map.groupBy(old.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const same = spare.get(keyOf(child))?.shift();
    if (same) patch(same, child);
    return same ?? child;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  // Moving a node would take its focus, so the others move around it.
  const focused = children.findIndex((child) => child.contains(document.activeElement));
  let next = old.firstChild;
  children.forEach((child, i) => {
    if (child === next || i === focused) next = child.nextSibling;
    else old.insertBefore(child, next);
  });
}

function watch(button) {
  const main = document.querySelector("main");
  const show = (state) => (button.textContent = button.dataset.state = state);
  let paused = false, drawn = Date.now();
  button.hidden = false;
  button.addEventListener("click", () => show((paused = !paused) ? "Paused" : "Live"));

  async function refresh() {
    const version = await fetch("/live", { signal: AbortSignal.timeout(40000) });
    if (version.status === 401) return location.reload();
    if (!version.ok) throw new Error(version.statusText);
    // Ages and open visits move on even when nothing is written.
    if ((await version.text()) === main.dataset.version && Date.now() - drawn < 15000) return;
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(60000) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (paused) return;
    for (const part of ["main", "#pending"]) patch(document.querySelector(part), page.querySelector(part));
    document.title = page.title;
    drawn = Date.now();
  }

  async function poll() {
    const start = Date.now();
    if (!paused && !document.hidden) {
      const state = await refresh().then(() => "Live", () => "Offline");
      if (!paused) show(state);
    }
    // A slow page is asked for less often.
    setTimeout(poll, Math.min(1500 + 4 * (Date.now() - start), 15000));
  }
  setTimeout(poll, 1500);
}

addEventListener("DOMContentLoaded", () => {
  const theme = document.getElementById("theme"), live = document.getElementById("live");
  theme.hidden = false;
  theme.addEventListener("click", switchTheme);
  if (live) watch(live);
});

// Filters that are not set stay out of the address.
addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}, true);

// After Back, the form must say what the list shows, not what was typed last.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.querySelectorAll("form.filters")) form.reset();
});
