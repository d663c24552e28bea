// Numbers, times and names as short text.

import { now } from "./api/client";

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const ofDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const ofYear = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

export const count = (value: number) => whole.format(value);
export const rough = (value: number) => compact.format(value);
export const plural = (value: number, noun: string) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = <Row>(rows: Row[], of: (row: Row) => number) => rows.reduce((total, row) => total + of(row), 0);
export const percent = (part: number, all: number) => `${all > 0 ? Math.round((100 * part) / all) : 0}%`;

export function duration(ms: number) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : coarse(ms);
}

export function coarse(ms: number) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

export const day = (at: number) => ofYear.format(at);

/** In this browser's time zone, with the date unless that is today. */
export function clock(at: number) {
  const [then, today] = [new Date(at), new Date(now())];
  if (then.toDateString() === today.toDateString()) return ofDay.format(at);
  return `${day(at)}${then.getFullYear() === today.getFullYear() ? "" : ` ${then.getFullYear()}`}, ${ofDay.format(at)}`;
}

export function relative(at: number) {
  const ahead = at - now();
  return Math.abs(ahead) < 1000 ? "now" : ahead > 0 ? `in ${coarse(ahead)}` : `${coarse(-ahead)} ago`;
}

export function size(bytes: number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT".charAt(power - 1)}iB`;
}

export const clip = (text: string, length: number) =>
  text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text;

/** Ids begin with their time, so it is their end that tells them apart. */
export const shortId = (id: string) => id.slice(28, 36);

/** An item's id is its job's and then its number. */
export const jobOf = (id: string) => id.slice(0, 36);
export const itemNumber = (id: string) => id.slice(37);
