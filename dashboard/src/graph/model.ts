// The config as nodes and edges: ways in, pipelines and stages.

import type { Stage, Stats } from "../api/types";
import { jobsLink, link } from "../route";

export interface Node {
  /** No stage's name has a colon. */
  id: string;
  kind: "hook" | "source" | "pipeline" | "stage";
  name: string;
  /** What it does. */
  note: string;
  href: string;
  stage?: Stage;
  problem?: string | null;
}

export interface Edge {
  from: string;
  to: string;
  kind: "next" | "failure" | "end";
  /** A route's rule. */
  label: string;
}

export function work({ plugin, wait, join }: Stage) {
  const own = wait
    ? wait.signals.length > 0
      ? `waits for ${wait.signals.join(" or ")}`
      : "sleeps"
    : (plugin ?? "gone from the config");
  return join ? `join of ${join.scope ? `each ${join.scope}` : "the job"} · ${own}` : own;
}

function rule({ when, otherwise }: Stage["routes"][number]) {
  const terms = Object.entries(when ?? {}).map(
    ([at, values]) => `${at} = ${values.map((it) => JSON.stringify(it)).join(" or ")}`,
  );
  return otherwise ? "otherwise" : terms.join(", ");
}

/** The nodes that the jobs of this pipeline come from or can reach. */
export function only(pipeline: string, { nodes, edges }: { nodes: Node[]; edges: Edge[] }) {
  const start = `pipeline:${pipeline}`;
  const kept = new Set([start, ...edges.filter(({ to }) => to === start).map(({ from }) => from)]);
  // A set's loop also meets what is added meanwhile.
  for (const id of kept) for (const { from, to } of edges) if (from === id) kept.add(to);
  return { nodes: nodes.filter(({ id }) => kept.has(id)), edges: edges.filter(({ from }) => kept.has(from)) };
}

export function model({ ways_in, pipelines, stages }: Stats) {
  const [nodes, edges] = [[] as Node[], [] as Edge[]];
  const join = (from: string, to?: string | null, kind: Edge["kind"] = "next", label = "") =>
    to && edges.push({ from, to, kind, label });
  for (const { kind, name, pipeline, problem } of ways_in) {
    const note = kind === "hook" ? "webhook" : problem ? "source, cut off" : "source";
    nodes.push({ id: `${kind}:${name}`, kind, name, note, href: jobsLink({ pipeline }), problem });
    join(`${kind}:${name}`, `pipeline:${pipeline}`);
  }
  for (const { name, start, on_end } of pipelines) {
    nodes.push({
      id: `pipeline:${name}`,
      kind: "pipeline",
      name,
      note: "pipeline",
      href: jobsLink({ pipeline: name }),
    });
    join(`pipeline:${name}`, start);
    join(`pipeline:${name}`, on_end, "end");
  }
  for (const stage of stages) {
    const { name, problem } = stage;
    nodes.push({ id: name, kind: "stage", name, note: work(stage), href: link("stages", name), stage, problem });
    for (const route of stage.routes) join(name, route.stage, "next", rule(route));
    join(name, stage.on_failure, "failure");
  }
  return { nodes, edges };
}
