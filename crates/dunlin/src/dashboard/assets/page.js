// Keeps the page up to date, and sends what its buttons ask for.

import { follow } from "./output.js";
import { patch } from "./patch.js";

const LEAST_PAUSE_MS = 1000;
const MOST_PAUSE_MS = 15_000;
/** A page that is slow to make is asked for less often, so that it takes little of the server. */
const PAUSE_PER_WAIT = 8;

const [main, problem, notice, pause] = ["main", "problem", "notice", "pause"].map(element);
const key = takeKey();
let isPaused = false;
/** Ends the wait for the next refresh. */
let wake = () => {};

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** It moves from the address to storage, so that no link or picture gives it away. */
function takeKey() {
  const address = new URL(location.href);
  const given = address.searchParams.get("key");
  if (given !== null) {
    // The server fills the page only if the key is right. An old one must not replace ours.
    if (main.querySelector("h1")) localStorage.setItem("key", given);
    address.searchParams.delete("key");
    history.replaceState(null, "", address);
  }
  return localStorage.getItem("key") ?? "";
}

/**
 * @param {URL | string} address
 * @param {string} method
 */
async function ask(address, method = "GET") {
  const headers = { authorization: `Bearer ${key}`, "dunlin-width": String(main.clientWidth) };
  const answer = await fetch(address, { method, headers }).catch(() => {
    throw new Error(
      "the dashboard has stopped; `dunlin dashboard` starts it again, at a new address",
    );
  });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

async function refresh() {
  const answer = await ask(location.href);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  const focused = document.activeElement;
  document.title = fresh.title;
  fresh.querySelectorAll("[data-live]").forEach((part) => patch(element(part.id), part));
  // Its row has moved, or its button has gone.
  if (focused && focused !== document.activeElement) {
    (focused.isConnected && focused instanceof HTMLElement
      ? focused
      : (document.getElementById(focused.id) ?? main)
    ).focus({ preventScroll: true });
  }
  const pane = main.querySelector("[data-source]");
  if (pane instanceof HTMLElement) await follow(pane, ask);
}

/**
 * A screen reader repeats whatever is set anew.
 * @param {HTMLElement} line
 * @param {unknown} news
 */
function say(line, news) {
  const text = news instanceof Error ? news.message : String(news);
  if (line.textContent !== text) line.textContent = text;
}

/** @param {HTMLElement} button */
async function press(button) {
  const { post, confirm: question } = button.dataset;
  if (!post || (question && !confirm(question))) return;
  say(
    notice,
    await ask(post, "POST").then(
      (answer) => answer.text(),
      (error) => error,
    ),
  );
  wake();
}

main.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement) void press(target);
});
pause.addEventListener("click", () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume" : "Pause";
  if (!isPaused) wake();
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !isPaused) wake();
});

for (;;) {
  const began = performance.now();
  say(
    problem,
    await refresh().then(
      () => "",
      (error) => error,
    ),
  );
  const rest = Math.min(
    Math.max(LEAST_PAUSE_MS, PAUSE_PER_WAIT * (performance.now() - began)),
    MOST_PAUSE_MS,
  );
  let timer = 0;
  await new Promise((resolve) => {
    wake = () => resolve(undefined);
    timer = setTimeout(() => isPaused || document.hidden || wake(), rest);
  });
  clearTimeout(timer);
}
