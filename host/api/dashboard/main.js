// Signs in, picks the page for the address, and keeps it fresh.

import { ACTIONS, submitJob } from "./actions.js";
import { explain, get, isRefusal, token } from "./api.js";
import { byId, html, update } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { jobsLink } from "./parts.js";
import { record } from "./rates.js";
import { systemPage } from "./system.js";

const REFRESH_MS = 1000;
const TOAST_MS = 6000;

const page = byId("page", HTMLElement);
const banners = byId("banners", HTMLElement);
const tokenField = byId("token", HTMLInputElement);

/** The address on show. */
let shown = { path: "", search: "" };
/** Counts refreshes, so that a slow one cannot draw over a later one. */
let latest = 0;
let refreshTimer = 0;
let toastTimer = 0;
/** Whether an action is under way: a double click must not do it twice. */
let busy = false;

async function refresh() {
  clearTimeout(refreshTimer);
  const [turn, began] = [++latest, performance.now()];
  if (token.get() === null) return signOut("");
  const [, path = "", search = ""] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const [, section = "", id] = path.split("/");
  try {
    const [stats, { plugins }] = await Promise.all([get("stats"), get("plugins")]);
    record(stats);
    const scene = { stats, plugins, query: new URLSearchParams(search) };
    const content = await draw(section, id, scene);
    if (turn !== latest) return;
    enter(section);
    update(banners, warnings(scene));
    display(content, path || "/", search);
  } catch (error) {
    if (turn !== latest) return;
    if (isRefusal(error, 401)) return signOut("The host does not know this token.");
    enter(section);
    update(banners, html("p", { class: "banner failed" }, `${explain(error)}. Trying again…`));
    // Old figures may stay, but not another address's.
    if ((path || "/") !== shown.path || search !== shown.search) page.replaceChildren();
  }
  // A page that is slow to fetch is fetched less often.
  const pause = Math.max(REFRESH_MS, 2 * (performance.now() - began));
  if (!document.hidden) refreshTimer = setTimeout(() => void refresh(), pause);
}

/**
 * @param {string} section
 * @param {string | undefined} id
 * @param {Scene} scene
 * @returns {Promise<Child>}
 */
function draw(section, id, scene) {
  if (section === "jobs") return id ? jobPage(id) : jobsPage(scene);
  return section === "system" ? systemPage(scene) : overviewPage(scene);
}

/** @param {Scene} scene */
function warnings({ stats, plugins }) {
  const problems = [
    ...stats.problems.map((problem) => `This host is not ready: ${problem}`),
    stats.suspect && `All other work on this host waits while the crash suspect ${stats.suspect} runs alone.`,
    stats.config_problem && `The config on disk is not in force: ${stats.config_problem}`,
    ...stats.stages.map(({ name, problem }) => problem && `The stage ${name} cannot claim its items: ${problem}`),
    ...plugins.map(({ name, error }) => error && `The file of the plugin ${name} was refused: ${error}`),
  ];
  return problems.map((problem) => problem && html("p", { class: "banner paused" }, problem));
}

/**
 * @param {Child} content
 * @param {string} path
 * @param {string} search
 */
function display(content, path, search) {
  if (path !== shown.path) page.replaceChildren();
  update(page, content);
  document.title = `${page.querySelector("h1")?.textContent ?? ""} · Drainline`;
  if (path !== shown.path || search !== shown.search) {
    page.querySelector("form")?.reset();
    if (shown.path && !document.activeElement?.closest("form")) page.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shown = { path, search };
}

/** @param {string} section */
function enter(section) {
  byId("welcome", HTMLElement).hidden = true;
  byId("app", HTMLElement).hidden = false;
  for (const link of document.querySelectorAll("[data-page]")) {
    link.ariaCurrent = link.getAttribute("data-page") === section ? "page" : null;
  }
}

/** @param {string} why */
function signOut(why) {
  token.forget();
  latest += 1;
  shown = { path: "", search: "" };
  page.replaceChildren();
  document.title = "Drainline";
  byId("composer", HTMLDialogElement).close();
  byId("app", HTMLElement).hidden = true;
  byId("welcome", HTMLElement).hidden = false;
  byId("sign-in-error", HTMLElement).textContent = why;
  tokenField.focus();
}

/** @param {() => Promise<string | void> | void} action */
async function perform(action) {
  if (busy) return;
  busy = true;
  try {
    toast((await action()) ?? "", "");
  } catch (error) {
    toast(explain(error), "failed");
  }
  busy = false;
  await refresh();
}

/**
 * @param {string} text
 * @param {string} style
 */
function toast(text, style) {
  const element = Object.assign(byId("toast", HTMLElement), { textContent: text, className: style });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), TOAST_MS);
}

/** @param {HTMLFormElement | null} form */
function applyFilters(form) {
  const fields = [...(form?.querySelectorAll("input") ?? []), ...(form?.querySelectorAll("select") ?? [])];
  const { id, ...filters } = Object.fromEntries(fields.filter((it) => it.value).map((it) => [it.name, it.value]));
  location.hash = id ? `#/jobs/${encodeURIComponent(id.trim())}` : jobsLink(filters);
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  const action = ACTIONS[button?.dataset.action ?? ""];
  if (action) void perform(() => action(button?.dataset.subject ?? ""));
});
// No form is ever sent as a navigation, which would put its fields in the address.
document.addEventListener("submit", (event) => event.preventDefault());
page.addEventListener("change", () => applyFilters(page.querySelector("form")));
byId("submit", HTMLFormElement).addEventListener("submit", () => void perform(submitJob));
byId("sign-out", HTMLElement).addEventListener("click", () => signOut(""));
byId("sign-in", HTMLFormElement).addEventListener("submit", () => {
  token.set(tokenField.value.trim());
  tokenField.value = "";
  void refresh();
});
addEventListener("hashchange", () => void refresh());
document.addEventListener("visibilitychange", () => void refresh());
void refresh();
