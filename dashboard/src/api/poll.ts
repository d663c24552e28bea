// Keeps one answer fresh for as long as a view shows it.

import { effect } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import { token } from "./client";
import { refreshes, usualWait } from "./pulse";

/** An answer that is costly is followed by a rest this many times as long, to spare the host. */
const REST = 150;
const LONGEST_REST_MS = 60_000;
const AFTER_AN_ERROR_MS = 2000;
const REMEMBERED = 30;

/** The last answers, so that Back shows a page at once and at its full height. */
const remembered = new Map<string, unknown>();
effect(() => void (token.value === null && remembered.clear()));

export interface Polled<Data> {
  data?: Data;
  error?: unknown;
  /** Whether `data` is from an earlier visit, or the last try has failed. */
  isOld: boolean;
}

/** `key` names all that `load` depends on. */
export function usePoll<Data>(
  key: unknown[],
  load: () => Promise<Data>,
  every: number | ((data: Data) => number),
): Polled<Data> {
  const [name, round] = [JSON.stringify(key), refreshes.value];
  const [state, setState] = useState<Polled<Data> & { name?: string }>({ isOld: true });
  const latest = useRef({ load, every });
  latest.current = { load, every };

  useEffect(() => {
    let [isShown, timer, lastCost] = [true, 0, 0];
    const ask = async () => {
      const [{ load, every }, began] = [latest.current, performance.now()];
      let pause = AFTER_AN_ERROR_MS;
      try {
        const data = await load();
        if (!isShown) return;
        remembered.delete(name);
        remembered.set(name, data);
        for (const old of [...remembered.keys()].slice(0, -REMEMBERED)) remembered.delete(old);
        setState({ name, data, isOld: false });
        // One slow answer may be the network's fault, so it takes two.
        const cost = performance.now() - began - usualWait();
        const rest = Math.min(LONGEST_REST_MS, REST * Math.min(cost, lastCost));
        [pause, lastCost] = [Math.max(typeof every === "number" ? every : every(data), rest), cost];
      } catch (error) {
        if (!isShown) return;
        setState({ name, data: remembered.get(name) as Data | undefined, error, isOld: true });
      }
      if (!document.hidden) timer = setTimeout(() => void ask(), pause);
    };
    void ask();
    return () => {
      isShown = false;
      clearTimeout(timer);
    };
  }, [name, round]);

  return state.name === name ? state : { data: remembered.get(name) as Data | undefined, isOld: true };
}
