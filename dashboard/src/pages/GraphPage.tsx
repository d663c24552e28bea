// The graph with all the room, a zoom, and a way to walk along its edges.

import { useLayoutEffect, useState } from "preact/hooks";
import type { Stats } from "../api/types";
import { Graph, GraphLegend } from "../graph/Graph";
import { type Edge, type Node, model, only } from "../graph/model";
import { Heading, Quiet } from "../parts/basics";
import { Select } from "../parts/fields";
import { go, linkWith, route } from "../route";
import { useFailures } from "./overview/Causes";

/** More would hide the flow, so they are drawn only when asked for. */
const MOST_FAILURE_EDGES = 6;
const MOST_ON_A_PHONE = 10;
const ZOOM = { step: 1.25, least: 0.1, most: 2 };

export function GraphPage({ stats }: { stats: Stats }) {
  const { pipeline, follow, zoom, failures } = route.value.query;
  const { nodes, edges } = pipeline ? only(pipeline, model(stats)) : model(stats);
  const followed = nodes.find(({ id }) => id === follow);
  useLayoutEffect(() => {
    // A phone has room for one pipeline's stages side by side, but not for all.
    const isWhole = Object.keys(route.value.query).length === 0 && stats.pipelines.length > 1;
    if (isWhole && nodes.length > MOST_ON_A_PHONE && matchMedia("(max-width: 600px)").matches) {
      go(linkWith({ pipeline: stats.pipelines[0]?.name }), { replace: true });
    }
  }, []);
  const [scale, setScale] = useState(1);
  const within = (value: number) => Math.min(ZOOM.most, Math.max(ZOOM.least, value));
  const zoomed = (factor: number) => linkWith({ zoom: within(scale * factor).toFixed(2) });
  const failureEdges = edges.filter(({ kind }) => kind === "failure").length;
  const isCrowded = failureEdges > MOST_FAILURE_EDGES;
  return (
    <>
      <Heading title="Graph">
        <nav class="tabs" aria-label="Zoom">
          <a href={zoomed(1 / ZOOM.step)} aria-label="Zoom out">
            −
          </a>
          <a href={linkWith({ zoom: "fit" })} aria-current={zoom === "fit"}>
            Fit
          </a>
          <a href={zoomed(ZOOM.step)} aria-label="Zoom in">
            +
          </a>
        </nav>
      </Heading>
      <section class="card" aria-label="Stages">
        <div class="heading">
          {stats.pipelines.length > 1 && (
            <Select label="Pipeline" name="pipeline" choices={stats.pipelines.map(({ name }) => name)} />
          )}
          <Quiet>Choose a node to follow its edges.</Quiet>
          <GraphLegend />
          {isCrowded && (
            <a href={linkWith({ failures: failures ? undefined : "shown" })}>
              {failures ? "Hide" : "Show"} the {failureEdges} edges on failure
            </a>
          )}
        </div>
        <Graph
          nodes={nodes}
          edges={isCrowded && !failures ? edges.filter(({ kind }) => kind !== "failure") : edges}
          failing={useFailures().data?.stages}
          zoom={zoom === "fit" ? zoom : Number(zoom) ? within(Number(zoom)) : undefined}
          followed={followed?.id}
          href={({ id }) => linkWith({ follow: id === follow ? undefined : id })}
          onScale={setScale}
        />
      </section>
      {followed && <Followed node={followed} nodes={nodes} edges={edges} />}
    </>
  );
}

function Followed({ node, nodes, edges }: { node: Node; nodes: Node[]; edges: Edge[] }) {
  const steps = (own: "from" | "to", other: "from" | "to") => {
    const found = edges
      .filter((edge) => edge[own] === node.id)
      .map((edge) => {
        const note = { next: edge.label, failure: "on failure", end: "at the job’s end" }[edge.kind];
        return (
          <span key={edge[other] + edge.kind}>
            <a href={linkWith({ follow: edge[other] })}>{nodes.find(({ id }) => id === edge[other])?.name}</a>{" "}
            {note && <Quiet>({note})</Quiet>}
          </span>
        );
      });
    return found.length > 0 ? found : "nothing";
  };
  return (
    <section class="card followed" aria-label="The node that is followed" aria-live="polite">
      <div class="heading">
        <h2>
          <a href={node.href}>{node.name}</a> <Quiet>{node.note}</Quiet>
        </h2>
        <a href={linkWith({ follow: undefined })}>Close</a>
      </div>
      {node.problem && <p class="padded error">{node.problem}</p>}
      <p class="padded status">
        <b>From</b> {steps("to", "from")}
      </p>
      <p class="padded status">
        <b>To</b> {steps("from", "to")}
      </p>
    </section>
  );
}
