// Places the graph, in whichever direction fits the room better.

import { type EdgeLabel, Graph, type GraphLabel, type NodeLabel, type Point, layout } from "@dagrejs/dagre";
import { clip } from "../format";
import type { Edge, Node } from "./model";

/** These follow drawings.css. */
const FONTS = { name: "700 14px", note: "12px" };
const PADDING = 26;
const STAGE = { leastWidth: 176, height: 78 };
const OTHER = { leastWidth: 90, height: 50 };
/** Left to right reads best, so it is kept if it need not shrink by more than this. */
const GOOD_FIT = 0.85;

export const shortRule = (edge: Edge) => clip(edge.label, 32);
export const shortNote = (node: Node) => clip(node.note, 44);

const ruler = document.createElement("canvas").getContext("2d");

function measure(text: string, font: string) {
  if (ruler) ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(ruler?.measureText(text).width ?? 0);
}

/** A curve through the middles of the line's pieces. */
function curve(points: Point[]) {
  const steps = points.map(({ x, y }, index) => {
    const next = points[index + 1];
    if (index === 0 || !next) return `${index === 0 ? "M" : "L"}${x} ${y}`;
    return `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  return steps.join("");
}

function place(nodes: Node[], edges: Edge[], rankdir: "LR" | "TB") {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  graph.setGraph({ rankdir, nodesep: 16, edgesep: 10, ranksep: rankdir === "LR" ? 52 : 38, marginx: 12, marginy: 12 });
  for (const node of nodes) {
    const { leastWidth, height } = node.stage ? STAGE : OTHER;
    const text = Math.max(measure(node.name, FONTS.name), measure(shortNote(node), FONTS.note));
    graph.setNode(node.id, { width: Math.max(leastWidth, text + PADDING), height });
  }
  edges.forEach((edge, index) => {
    const label = edge.label
      ? { width: measure(shortRule(edge), FONTS.note) + 8, height: 16, labelpos: "c" as const }
      : {};
    graph.setEdge(edge.from, edge.to, { ...label, weight: edge.kind === "next" ? 8 : 1 }, String(index));
  });
  layout(graph);
  const { width = 1, height = 1 } = graph.graph();
  const box = ({ x = 0, y = 0, width, height }: NodeLabel) => ({
    left: x - width / 2,
    top: y - height / 2,
    width,
    height,
  });
  const line = ({ points = [], x = 0, y = 0 }: EdgeLabel) => ({ path: curve(points), x, y });
  return {
    width,
    height,
    boxes: nodes.map(({ id }) => box(graph.node(id))),
    lines: edges.map(({ from, to }, index) => line(graph.edge(from, to, String(index)))),
  };
}

export function layOut(nodes: Node[], edges: Edge[], room: number) {
  const across = place(nodes, edges, "LR");
  if (room / across.width >= GOOD_FIT) return across;
  const downward = place(nodes, edges, "TB");
  return downward.width < across.width ? downward : across;
}
