// Calls the API. Every URL is relative, so the dashboard works under any path.

import { effect, signal } from "@preact/signals";
import createClient from "openapi-fetch";
import type { paths } from "./schema";

const TOKEN_KEY = `drainline-token:${location.pathname}`;
const READ_TIMEOUT_MS = 15_000;
/** The Date header has whole seconds, so a smaller difference means nothing. */
const LEAST_SKEW_MS = 5000;

export const token = signal(sessionStorage.getItem(TOKEN_KEY));
effect(() =>
  token.value === null ? sessionStorage.removeItem(TOKEN_KEY) : sessionStorage.setItem(TOKEN_KEY, token.value),
);

let skew = 0;
/** The host's time, which this browser's clock may not show. */
export const now = () => Date.now() + skew;

export function setClock(response: Response) {
  const ahead = Date.parse(response.headers.get("date") ?? "") - Date.now();
  skew = Math.abs(ahead) > LEAST_SKEW_MS ? ahead : 0;
}

/** The host's own answer, and no success. */
export class Refused extends Error {
  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(detail);
  }
}

export const isRefusal = (error: unknown, ...statuses: number[]) =>
  error instanceof Refused && statuses.includes(error.status);

export function explain(error: unknown) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A header holds bytes, and the host compares UTF-8. */
export const bearer = (secret: string) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(secret))}`;

async function send(request: Request) {
  if (!request.headers.has("authorization")) request.headers.set("authorization", bearer(token.peek() ?? ""));
  const isRead = request.method === "GET";
  const signal = isRead ? AbortSignal.any([request.signal, AbortSignal.timeout(READ_TIMEOUT_MS)]) : null;
  const silence = isRead ? "the host does not answer" : "no answer came, so it may or may not have been done";
  const response = await fetch(request, { cache: "no-store", signal }).catch(() => {
    throw new Error(silence);
  });
  if (response.ok) return response;
  if (!response.headers.get("content-type")?.includes("problem+json")) {
    throw new Error(`${silence} (a proxy said ${response.status})`);
  }
  throw new Refused(response.status, ((await response.json()) as { detail: string }).detail);
}

/** Its calls throw unless they succeed. */
export const api = createClient<paths>({ baseUrl: ".", fetch: send });

export const body = async <Data>(call: Promise<{ data?: Data }>) => (await call).data as Data;

/** For a call with `parseAs: "text"` whose answer holds users' JSON, in which a double would round long ids. */
export async function exactBody<Data>(call: Promise<{ data?: string }>) {
  const keepDigits = (key: string, value: unknown, context?: { source?: string }) => {
    const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value) && key !== "done" && key !== "total";
    return isRounded && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  };
  return JSON.parse(await body(call), keepDigits) as Data;
}

/** Sends JSON as it was typed, so that the host judges it. */
export const verbatim = (text: string) => ({ body: {}, bodySerializer: () => text });

/** `randomUUID` needs HTTPS. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
