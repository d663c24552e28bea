// Draws the graph. While a node is followed, all but its own edges and neighbours fade.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Failures } from "../api/types";
import { rough } from "../format";
import { layOut, shortNote, shortRule } from "./layout";
import type { Edge, Node } from "./model";

/** Smaller names cannot be read, so unless it is told to fit, it scrolls instead. */
const LEAST_SCALE = 0.7;
/** What a graph that is told to fit may take of the window. */
const SHARE_OF_HEIGHT = 0.7;

interface Props {
  nodes: Node[];
  edges: Edge[];
  failing?: Failures["stages"];
  zoom?: number | "fit";
  followed?: string;
  href: (node: Node) => string;
  onScale?: (scale: number) => void;
}

export function Graph({ nodes, edges, failing = [], zoom, followed, href, onScale }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setRoom(frame.current?.clientWidth ?? 0);
    const sizes = new ResizeObserver(measure);
    if (frame.current) sizes.observe(frame.current);
    measure();
    return () => sizes.disconnect();
  }, []);

  const shape = JSON.stringify([nodes.map(({ id, note }) => [id, note]), edges]);
  const plan = useMemo(() => (room > 0 && nodes.length > 0 ? layOut(nodes, edges, room) : null), [shape, room]);
  const fit = Math.min(1, room / (plan?.width ?? 1));
  const scale =
    zoom === "fit"
      ? Math.min(fit, (SHARE_OF_HEIGHT * innerHeight) / (plan?.height ?? 1))
      : (zoom ?? Math.max(fit, LEAST_SCALE));
  useLayoutEffect(() => {
    onScale?.(scale);
    const [element, box] = [
      frame.current,
      plan?.boxes[
        Math.max(
          0,
          nodes.findIndex(({ id }) => id === followed),
        )
      ],
    ];
    if (!element || !box) return;
    element.scrollLeft = (box.left + box.width / 2) * scale - room / 2;
    element.querySelector("[aria-current=true]")?.scrollIntoView({ block: "center", inline: "center" });
  }, [plan, scale, followed]);

  const isOwn = ({ from, to }: Edge) => from === followed || to === followed;
  const near = new Set([followed, ...edges.filter(isOwn).flatMap(({ from, to }) => [from, to])]);
  return (
    <div ref={frame} class="graph" role="group" aria-label="Stage graph">
      {plan && (
        <div style={{ width: `${Math.floor(plan.width * scale)}px`, height: `${plan.height * scale}px` }}>
          <div style={{ width: `${plan.width}px`, transform: `scale(${scale})` }}>
            <svg width={plan.width} height={plan.height} aria-hidden="true">
              {(["next", "failure", "end"] as const).map((kind) => (
                <marker
                  key={kind}
                  id={`arrow-${kind}`}
                  class={kind}
                  viewBox="0 0 8 8"
                  refX={8}
                  refY={4}
                  markerWidth={8}
                  markerHeight={8}
                  markerUnits="userSpaceOnUse"
                  orient="auto"
                >
                  <path d="M0 0L8 4L0 8z" />
                </marker>
              ))}
              {edges.map((edge, index) => {
                const { path, x, y } = plan.lines[index] ?? {};
                const emphasis = followed ? (isOwn(edge) ? "followed" : "faded") : "";
                return (
                  <g key={index} class={`edge ${edge.kind} ${emphasis}`}>
                    <path d={path} marker-end={`url(#arrow-${edge.kind})`} />
                    {edge.label && (
                      <text x={x} y={y}>
                        {shortRule(edge)}
                      </text>
                    )}
                  </g>
                );
              })}
            </svg>
            {nodes.map((node, index) => {
              const place = Object.entries(plan.boxes[index] ?? {}).map(([side, length]) => [side, `${length}px`]);
              const counts = failing.find(({ stage }) => stage === node.stage?.name);
              const classes = [
                "node",
                node.kind,
                tone(node, counts),
                node.stage?.join && "join",
                node.stage?.wait && "wait",
                followed && !near.has(node.id) && "old",
              ];
              return (
                <a
                  key={node.id}
                  class={classes.filter(Boolean).join(" ")}
                  style={Object.fromEntries(place)}
                  href={href(node)}
                  aria-current={node.id === followed}
                >
                  <b>{node.name}</b> <span class="quiet">{shortNote(node)}</span>{" "}
                  <Figures node={node} counts={counts} />
                </a>
              );
            })}
          </div>
        </div>
      )}
    </div>
  );
}

type Counts = Failures["stages"][number];

function tone({ stage, problem }: Node, counts?: Counts) {
  if (problem || counts || stage?.gone) return "failed";
  return stage?.paused ? "paused" : stage?.running ? "running" : "";
}

function Figures({ node: { stage }, counts }: { node: Node; counts?: Counts }) {
  if (!stage) return null;
  const now = counts ? `${rough(counts.failed + counts.retrying)} failing` : `${rough(stage.running)} running`;
  return (
    <span class="figures">
      {rough(stage.queued)} queued · <span>{stage.paused ? "paused" : now}</span>
    </span>
  );
}

export const GraphLegend = () => (
  <span class="legend">
    <span class="stroke next">next</span>
    <span class="stroke failure">on failure</span>
    <span class="stroke end">at the job’s end</span>
  </span>
);
