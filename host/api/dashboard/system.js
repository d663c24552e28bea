// Plugins, hosts, and stops drawn as timelines.

import { get } from "./api.js";
import { html, svg } from "./dom.js";
import { count, duration } from "./format.js";
import { badge, card, digest, empty, moment, quiet, table } from "./parts.js";

const MOST_STOPS = 10;

/** @param {Scene} scene */
export async function systemPage({ stats, plugins }) {
  const [{ hosts }, { shutdowns }] = await Promise.all([get("hosts"), get("shutdowns")]);
  const users = (/** @type {PluginStatus} */ { name }) =>
    stats.stages.flatMap((stage) => (stage.plugin === name ? [stage.name] : [])).join(", ");
  const pluginTable = table(plugins, (plugin) => plugin.name, [
    ["Plugin", (plugin) => html("b", {}, plugin.name)],
    ["Version in use", (plugin) => digest(plugin.digest)],
    ["Stages", (plugin) => users(plugin) || "–"],
    ["File on disk", ({ error }) => (error ? html("span", { class: "error" }, error) : badge("loaded")), "wide"],
  ]);
  const versions = (/** @type {Host} */ host) =>
    Object.entries(host.plugins).map(([name, version]) => html("div", {}, `${name} `, digest(version)));
  const hostTable = table(hosts, (host) => host.id, [
    ["Host", (host) => html("b", { title: host.id }, host.name)],
    ["Version", (host) => host.version],
    ["Plugins", (host) => html("div", {}, versions(host)), "wide"],
    ["Config", ({ differing_stages: names }) => (names.length > 0 ? `differs in ${names.join(", ")}` : "the same")],
    ["Started", (host) => moment(host.started_at), "number"],
  ]);
  const stops = shutdowns.slice(0, MOST_STOPS).map(timeline);
  return [
    html("h1", {}, "System"),
    card("Plugins", quiet("on the host that answered"), pluginTable),
    card("Hosts", null, hostTable),
    card("Stops", quiet("newest first"), stops.length > 0 ? stops : empty("No host has stopped yet.")),
  ];
}

/**
 * Each bar runs from the signal to when that part stopped, and is solid where it outlasted the one above.
 * @param {Shutdown} stop
 */
export function timeline(stop) {
  const waysIn = [
    { name: "API", stopped_after_ms: stop.api_stopped_after_ms },
    ...(stop.sources ?? []).map((source) => ({ ...source, name: `source ${source.name}` })),
  ];
  const parts = [...waysIn.map((way) => ({ ...way, finished: 0, saved: 0, interrupted: 0 })), ...stop.stages];
  const total = Math.max(...parts.map((part) => part.stopped_after_ms));
  // Even an instant gets a sliver.
  const percent = (/** @type {number} */ ms) => (99 * ms) / Math.max(total, 1);
  const rows = parts.map((part, index) => {
    const style = part.interrupted > 0 ? "interrupted" : part.saved > 0 ? "saved" : "succeeded";
    const end = percent(part.stopped_after_ms);
    const start = Math.min(end, percent(parts[index - 1]?.stopped_after_ms ?? 0));
    const bars = [
      svg("rect", { class: "meanwhile", width: `${end + 1}%`, height: "100%", rx: 4 }),
      svg("rect", { x: `${start}%`, width: `${end - start + 1}%`, height: "100%", rx: 4 }),
    ];
    const calls = /** @type {const} */ (["finished", "saved", "interrupted"])
      .filter((kind) => part[kind] > 0)
      .map((kind) => `${count(part[kind])} ${kind}`);
    return html(
      "li",
      {},
      html("b", {}, part.name),
      svg("svg", { class: style, "aria-hidden": "true" }, bars),
      html("span", { class: "number" }, duration(part.stopped_after_ms)),
      quiet(calls.join(", ")),
    );
  });
  const summary = ` · took ${duration(total)} of ${duration(stop.grace_ms)} allowed`;
  return html(
    "article",
    { class: "item" },
    html(
      "div",
      { class: "status" },
      html("h3", {}, stop.signal),
      quiet([`${stop.host} · `, moment(stop.started_at), summary, stop.hurried && " · hurried by a second signal"]),
    ),
    html("ol", { class: "timeline" }, rows),
  );
}
