// Fetches the history of a period, and lays it out as one value for each step.

import { api, body, now } from "../api/client";
import { usePoll } from "../api/poll";
import type { Event, Point } from "../api/types";
import { route } from "../route";

const MINUTE = 60_000;

export const PERIODS = [
  { name: "hour", step: "1m", unit: "minute", stepMs: MINUTE, steps: 60, every: 5000 },
  { name: "day", step: "10m", unit: "10 minutes", stepMs: 10 * MINUTE, steps: 144, every: 30_000 },
  { name: "week", step: "1h", unit: "hour", stepMs: 60 * MINUTE, steps: 168, every: 60_000 },
] as const;

export const period = () => PERIODS.find(({ name }) => name === route.value.query.period) ?? PERIODS[0];

export interface History {
  /** When each step begins. */
  times: number[];
  stepMs: number;
  points: Point[];
}

export function useHistory(stage?: string) {
  const { step, stepMs, steps, every } = period();
  const load = async (): Promise<History> => {
    const first = (Math.floor(now() / stepMs) - steps + 1) * stepMs;
    const [since, points] = [new Date(first).toISOString(), [] as Point[]];
    let before: string | undefined;
    do {
      const page = await body(api.GET("/api/v1/history", { params: { query: { stage, step, since, before } } }));
      points.push(...page.points);
      before = page.next_before ?? undefined;
    } while (before);
    return { times: Array.from({ length: steps }, (_, index) => first + index * stepMs), stepMs, points };
  };
  return usePoll(["history", stage, step], load, every);
}

export const useEvents = () => usePoll(["events"], async () => (await body(api.GET("/api/v1/events"))).events, 5000);

export function describe({ kind, plugin, refused }: Event) {
  const file = plugin ? `the plugin ${plugin}` : "its config";
  if (refused) return `refused a change to ${file}`;
  return { start: "started", stop: "stopped", crash: "crashed", reload: `reloaded ${file}`, swap: `swapped ${file}` }[
    kind
  ];
}

const add = (a: number, b: number) => a + b;

/** For each step: `of` all its points, put together. */
export function column({ times, stepMs, points }: History, of: (point: Point) => number, join = add) {
  const values = times.map(() => 0);
  for (const point of points) {
    const index = (Date.parse(point.at) - (times[0] ?? 0)) / stepMs;
    if (index in values) values[index] = join(values[index] ?? 0, of(point));
  }
  return values;
}

/** For each step: whether it has no figures, and the last that is known before its end is a stop or a crash. */
export function gaps(history: History, events: Event[]) {
  const points = column(history, () => 1);
  const lives = events.filter(({ kind }) => kind === "start" || kind === "stop" || kind === "crash");
  const last = (time: number) => lives.find(({ at }) => Date.parse(at) < time + history.stepMs)?.kind ?? "start";
  return history.times.map((time, index) => points[index] === 0 && last(time) !== "start");
}
