// Asks for the stats all the time, and so knows whether the host is there.

import { batch, effect, signal } from "@preact/signals";
import { Refused, api, isRefusal, now, setClock, token } from "./client";
import type { Stats } from "./types";

const EVERY_MS = 1500;
/** With `EVERY_MS`, this warns within 5 s. */
const LATE_AFTER_MS = 2500;

export const stats = signal<Stats | null>(null);
/** Set while the figures on show are old. `why` is the host's own word, if it has one. */
export const outage = signal<{ since: number | null; why: string | null } | null>(null);
/** Rises when every view should ask again at once. */
export const refreshes = signal(0);
export const signInError = signal("");

let [answeredAt, roundTrip] = [null as number | null, 0];
/** What a request takes that costs the host next to nothing. */
export const usualWait = () => roundTrip;

export function refresh() {
  refreshes.value += 1;
  void beat();
}

export function signOut(why = "") {
  batch(() => {
    [token.value, stats.value, outage.value, signInError.value] = [null, null, null, why];
  });
  answeredAt = null;
}

let [timer, turns] = [0, 0];

async function beat() {
  clearTimeout(timer);
  const [turn, began] = [++turns, performance.now()];
  if (token.peek() === null || document.hidden) return;
  const isCurrent = () => turn === turns && token.peek() !== null;
  const lose = (why: string | null) => isCurrent() && (outage.value = { since: answeredAt, why });
  const watchdog = setTimeout(() => lose(outage.peek()?.why ?? null), LATE_AFTER_MS);
  try {
    const { data = null, response } = await api.GET("/api/v1/stats");
    if (!isCurrent()) return;
    roundTrip = performance.now() - began;
    if (roundTrip < LATE_AFTER_MS) setClock(response);
    batch(() => {
      if (outage.peek()) refreshes.value += 1;
      [stats.value, outage.value, answeredAt] = [data, null, now()];
    });
  } catch (error) {
    if (isCurrent() && isRefusal(error, 401, 403)) return signOut("The host no longer takes this token.");
    lose(error instanceof Refused ? error.message : null);
  } finally {
    clearTimeout(watchdog);
  }
  if (isCurrent()) timer = setTimeout(() => void beat(), EVERY_MS);
}

effect(() => void (token.value !== null && queueMicrotask(() => void beat())));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
