// One chart over time, with hosts' events marked on it.

import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Event } from "../api/types";
import { clock, day } from "../format";
import type { History } from "./history";

const HEIGHT = 150;
const MARK_WIDTH = 6;
const DAY_SECONDS = 86_400;

export interface Series {
  name: string;
  /** A class that sets `--paint`. */
  tone: string;
  values: number[];
}

interface Props {
  title: string;
  history: History;
  series: Series[];
  /** Stacked bars, whose legend adds them up; or else lines, whose legend gives the highest. */
  isCount?: boolean;
  format: (value: number) => string;
  /** The distances that the axis may have between its labels. */
  steps?: number[];
  events: Event[];
  /** For each step, whether no host ran. A line has a gap there. */
  gaps: boolean[];
}

export const MARKS: Partial<Record<Event["kind"], { sign: string; tone: string }>> = {
  stop: { sign: "■", tone: "queued" },
  crash: { sign: "✕", tone: "failed" },
  reload: { sign: "●", tone: "running" },
  swap: { sign: "◆", tone: "paused" },
};

/** A canvas knows no stylesheet, so it asks an element. */
function paint(near: Element, tone: string) {
  const probe = near.appendChild(Object.assign(document.createElement("i"), { className: tone }));
  const colour = getComputedStyle(probe).getPropertyValue("--paint");
  probe.remove();
  return colour;
}

function drawMarks(plot: uPlot, events: Event[]) {
  const { ctx, bbox } = plot;
  ctx.save();
  Object.assign(ctx, {
    font: `${11 * devicePixelRatio}px sans-serif`,
    textAlign: "center",
    textBaseline: "bottom",
    lineWidth: devicePixelRatio,
  });
  ctx.setLineDash([3 * devicePixelRatio]);
  // Where marks fall together, only one is drawn, and a crash goes first.
  const taken: number[] = [];
  for (const { kind, at } of events.toSorted((a, b) => Number(b.kind === "crash") - Number(a.kind === "crash"))) {
    const [mark, x] = [MARKS[kind], plot.valToPos(Date.parse(at) / 1000, "x", true)];
    if (!mark || taken.some((other) => Math.abs(other - x) < MARK_WIDTH * devicePixelRatio)) continue;
    taken.push(x);
    ctx.strokeStyle = ctx.fillStyle = paint(plot.root, mark.tone);
    ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    ctx.fillText(mark.sign, x, bbox.top);
  }
  ctx.restore();
}

function options(box: HTMLElement, latest: () => Props, point: (index: number | null) => void): uPlot.Options {
  const { series, isCount, format, steps } = latest();
  const axis = {
    stroke: () => getComputedStyle(box).color,
    font: "11px system-ui, sans-serif",
    ticks: { show: false },
    grid: { stroke: "#8794a130", width: 1 },
  };
  const half = () => latest().history.stepMs / 2000;
  const label = (seconds: number, spacing: number) =>
    spacing >= DAY_SECONDS ? day(seconds * 1000) : new Date(seconds * 1000).toTimeString().slice(0, 5);
  const style = ({ tone }: Series): uPlot.Series => {
    const colour = paint(box, tone);
    const shape = isCount
      ? { paths: uPlot.paths.bars?.({ size: [0.8] }), fill: colour, width: 0 }
      : { stroke: colour, fill: `${colour}22`, width: 1.5 };
    return { ...shape, points: { show: false } };
  };
  return {
    width: box.clientWidth,
    height: HEIGHT,
    padding: [16, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { range: (_, first, last) => [first - half(), last + half()] },
      y: { range: (_, __, most) => [0, Math.max(4, most * 1.1)] },
    },
    axes: [
      { ...axis, size: 24, space: 64, values: (_, splits, __, ___, spacing) => splits.map((at) => label(at, spacing)) },
      { ...axis, size: 56, ...(steps && { incrs: steps }), values: (_, splits) => splits.map(format) },
    ],
    series: [{}, ...series.toReversed().map(style)],
    hooks: {
      draw: [(plot) => drawMarks(plot, latest().events)],
      setCursor: [(plot) => point(plot.cursor.idx ?? null)],
    },
  };
}

/** The last series is drawn first, so that in a stack each lower one covers part of it. */
function columns({ history: { times, stepMs }, series, isCount, gaps }: Props): uPlot.AlignedData {
  let below = times.map(() => 0);
  const tops = series.map(({ values }) =>
    isCount
      ? (below = values.map((value, index) => value + (below[index] ?? 0)))
      : values.map((value, index) => (gaps[index] ? null : value)),
  );
  return [times.map((at) => (at + stepMs / 2) / 1000), ...tops.toReversed()];
}

export function Chart(props: Props) {
  const { title, history, series, isCount, format } = props;
  const [box, plot, latest] = [useRef<HTMLDivElement>(null), useRef<uPlot>(null), useRef(props)];
  const [pointed, setPointed] = useState<number | null>(null);
  latest.current = props;

  useEffect(() => {
    const element = box.current;
    if (!element) return;
    const made = (plot.current = new uPlot(
      options(element, () => latest.current, setPointed),
      columns(props),
      element,
    ));
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizes.observe(element);
    return () => {
      sizes.disconnect();
      made.destroy();
    };
  }, []);
  useEffect(() => plot.current?.setData(columns(props)));

  const overall = (values: number[]) => (isCount ? values.reduce((a, b) => a + b, 0) : Math.max(...values));
  const when = pointed === null ? (isCount ? "in all" : "highest") : clock(history.times[pointed] ?? 0);
  return (
    <figure class="chart">
      <figcaption>
        <h3>
          {title} <span class="quiet">· {when}</span>
        </h3>
        <span class="legend">
          {series.map(({ name, tone, values }) => (
            <span key={name} class={`dot ${tone}`}>
              {name} <b>{format(pointed === null ? overall(values) : (values[pointed] ?? 0))}</b>
            </span>
          ))}
        </span>
      </figcaption>
      <div ref={box} class="quiet" aria-hidden="true" />
    </figure>
  );
}
