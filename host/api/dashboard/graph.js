// Draws the pipelines and stages: left to right, or downward on a narrow screen.

import { html, svg } from "./dom.js";
import { clip, pace, rough } from "./format.js";
import { depthsOf, layOut } from "./layout.js";
import { jobsLink } from "./parts.js";
import { rates } from "./rates.js";

/** @import {Edge, Pair} from "./layout.js" */

const STAGE = { width: 236, height: 116 };
const PIPELINE = { width: 156, height: 36 };
const SPARK = { x: 156, y: 32, width: 66, height: 17 };
const MARGIN = 4;

/** @type {(stage: Stage) => Edge[]} */
const edgesFrom = ({ name, next, on_failure }) => [
  ...next.map((to) => ({ from: name, to, failure: false })),
  ...(on_failure ? [{ from: name, to: on_failure, failure: true }] : []),
];

/**
 * Each stage after those that feed it.
 * @param {Stage[]} stages
 */
export function inFlowOrder(stages) {
  const names = stages.map(({ name }) => name);
  const depths = depthsOf(names, stages.flatMap(edgesFrom));
  return stages.toSorted((a, b) => (depths.get(a.name) ?? 0) - (depths.get(b.name) ?? 0));
}

/** @param {Stats} stats */
export function graph({ jobs, pipelines, stages }) {
  // No stage's name has a slash, so a pipeline can share it.
  const nodes = [
    ...pipelines.map(({ name }) => ({ key: `/${name}`, size: PIPELINE, shape: pipelineNode(name) })),
    ...stages.map((stage) => ({ key: stage.name, size: STAGE, shape: stageNode(stage, jobs.failed > 0) })),
  ];
  /** @type {Edge[]} */
  const edges = [
    ...pipelines.map(({ name, start }) => ({ from: `/${name}`, to: start, failure: false })),
    ...stages.flatMap(edgesFrom),
  ];

  const downward = matchMedia("(max-width: 720px)").matches;
  const turn = (/** @type {typeof STAGE} */ { width, height }) =>
    downward ? { along: height, across: width } : { along: width, across: height };
  const xy = (/** @type {Pair} */ { along, across }) => (downward ? `${across} ${along}` : `${along} ${across}`);
  const { boxes, routes, extent } = layOut(new Map(nodes.map(({ key, size }) => [key, turn(size)])), edges);

  const lines = routes.map(({ edge, points }) => {
    const steps = points.map((to, index) => {
      const from = points[index - 1];
      if (!from) return `M${xy(to)}`;
      const along = (from.along + to.along) / 2;
      return `C${xy({ ...from, along })} ${xy({ ...to, along })} ${xy(to)}`;
    });
    const kind = edge.failure ? "failure" : "next";
    return svg("path", { class: `edge ${kind}`, d: steps.join(""), "marker-end": `url(#arrow-${kind})` });
  });
  const shapes = nodes.map(({ key, shape }) => {
    const box = boxes.get(key);
    const corner = box && xy({ along: box.at.along, across: box.at.across - box.size.across / 2 });
    return corner && svg("g", { "data-key": key, transform: `translate(${corner})` }, shape);
  });

  const [wide, high] = downward ? [extent.across, extent.along] : [extent.along, extent.across];
  const [width, height] = [wide + 2 * MARGIN, high + 2 * MARGIN];
  const frame = { width, height, viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}` };
  const drawing = svg("svg", { ...frame, role: "group", "aria-label": "Stage graph" }, arrows(), lines, shapes);
  return html("div", { class: "graph" }, drawing);
}

function arrows() {
  const frame = { viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" };
  const arrow = (/** @type {string} */ kind) =>
    svg("marker", { id: `arrow-${kind}`, class: kind, ...frame }, svg("path", { d: "M0 0L8 4L0 8z" }));
  return svg("defs", {}, arrow("next"), arrow("failure"));
}

/** @param {string} name */
function pipelineNode(name) {
  return svg(
    "a",
    { class: "pipeline", href: jobsLink({ pipeline: name }) },
    svg("title", {}, `Jobs of the pipeline ${name}`),
    svg("rect", { ...PIPELINE, rx: PIPELINE.height / 2 }),
    svg("text", { x: PIPELINE.width / 2, y: 22 }, clip(`POST /api/${name}`, 19)),
  );
}

/**
 * @param {Stage} stage
 * @param {boolean} anyJobFailed The stage's own count never falls, so alone it raises no alarm.
 */
function stageNode(stage, anyJobFailed) {
  const history = rates(stage.name);
  const rate = history.at(-1);
  const status = stage.gone ? "gone" : stage.paused ? "paused" : null;
  const figures = /** @type {const} */ (["queued", "running", "failed"]).map((state, index) => {
    const [x, isTally] = [14 + index * 68, state === "failed"];
    const stressed = stage[state] > 0 && (!isTally || anyJobFailed);
    return [
      svg("text", { class: `figure ${stressed ? state : ""}`, x, y: 84 }, rough(stage[state])),
      svg("text", { class: "note", x, y: 102 }, isTally ? "ever failed" : state),
    ];
  });
  const summary = `${stage.name}: ${stage.queued} queued, ${stage.running} running, ${stage.failed} ever failed`;
  return svg(
    "a",
    { class: `stage ${status ?? (stage.running > 0 ? "running" : "")}`, href: jobsLink({ stage: stage.name }) },
    svg("title", {}, status ? `${summary}, ${status}` : summary),
    svg("rect", { ...STAGE, rx: 10 }),
    svg("text", { class: "name", x: 14, y: 26 }, clip(stage.name, 14)),
    svg("text", { class: "note", x: 14, y: 45 }, clip(work(stage), 21)),
    svg("text", { class: "rate", x: STAGE.width - 14, y: 24 }, status ?? (rate === undefined ? "" : pace(rate))),
    sparkline(history),
    svg("path", { class: "rule", d: `M0 58H${STAGE.width}` }),
    figures,
  );
}

/** @param {number[]} values */
function sparkline(values) {
  const top = Math.max(...values, Number.MIN_VALUE);
  const step = SPARK.width / Math.max(1, values.length - 1);
  const points = values.map((value, index) => [SPARK.x + index * step, SPARK.y + SPARK.height * (1 - value / top)]);
  const floor = SPARK.y + SPARK.height;
  const area = [[SPARK.x, floor], ...points, [points.at(-1)?.[0] ?? SPARK.x, floor]];
  return svg(
    "g",
    { class: "spark" },
    svg("polygon", { points: area.join(" ") }),
    svg("polyline", { points: points.join(" ") }),
  );
}

/** @param {Stage} stage */
function work({ plugin, wait }) {
  if (!wait) return plugin ?? "not in the config";
  return wait.signals.length > 0 ? `waits for ${wait.signals.join(" or ")}` : "sleeps";
}
