// Turns the address into the API's filters. Nothing is dropped unsaid, since that would widen a bulk action.

import { now } from "../../api/client";
import type { Filters, Reason } from "../../api/types";
import { clock } from "../../format";
import { STATES } from "../../parts/basics";
import type { Query } from "../../route";

/** What an item waits for. */
export const REASONS: Record<Exclude<Reason, "other">, string> = {
  slot: "a free slot",
  limit: "a limit",
  backoff: "its next attempt",
  delay: "its time",
  signal: "a signal",
  paused: "the end of a pause",
  order: "an earlier job",
  owner_concurrency: "its owner’s other calls",
  debounce: "a debounce",
  batch: "its batch",
  suspect: "a crash suspect",
  stage_gone: "a stage that is gone",
};

/** The choices for "Created", in hours. */
export const AGES = new Map([
  ["last hour", 1],
  ["last day", 24],
  ["last week", 168],
]);
export const PRIORITIES = ["high", "normal", "low"];

const CHOICES = new Map<string, string[]>([
  ["state", STATES],
  ["priority", PRIORITIES],
  ["failing", ["true", "false"]],
  ["waiting", Object.keys(REASONS)],
  ["created", [...AGES.keys()]],
]);
const TEXTS = ["pipeline", "stage", "owner", "schedule", "idempotency_key", "id", "cause"];

/** It throws a sentence for the user if one of them is unusable. */
export function readFilters(query: Query): Filters {
  const filters: Record<string, string | boolean> = {};
  for (const [name, given = ""] of Object.entries(query).filter(([name, value]) => value && name !== "cursor")) {
    const [choices, word] = [CHOICES.get(name), given.trim().toLowerCase()];
    if (choices) {
      if (!choices.includes(word))
        throw new Error(`The filter ${name} cannot be “${given}”. It is one of: ${choices.join(", ")}.`);
      filters[name] = name === "failing" ? word === "true" : word;
    } else if (name === "since" || name === "before") {
      if (Number.isNaN(Date.parse(given)))
        throw new Error(`The filter ${name} must be a time, such as 2030-01-31T09:00:00Z.`);
      filters[name] = new Date(given).toISOString();
    } else if (TEXTS.includes(name)) {
      filters[name] = given;
    } else {
      throw new Error(`There is no filter named “${name}”.`);
    }
  }
  const { created, ...rest } = filters;
  const hours = AGES.get(String(created));
  const since = [hours && new Date(now() - hours * 3_600_000).toISOString(), rest.since]
    .filter(Boolean)
    .toSorted()
    .at(-1);
  return since ? { ...rest, since: String(since) } : rest;
}

/** Each filter as a name and a value, for a question. */
export const spell = (filters: Filters) =>
  Object.entries(filters).map(([name, value]): [string, string] => [
    name.replace("_", " "),
    name === "since" || name === "before" ? clock(Date.parse(String(value))) : String(value),
  ]);
