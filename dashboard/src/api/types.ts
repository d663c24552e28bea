// Short names for the generated types.

import type { components, operations } from "./schema";

type All = components["schemas"];

export type Attempt = All["Attempt"];
export type Cause = All["Cause"];
export type Event = All["Event"];
export type Failures = All["Failures"];
export type Item = All["Item"];
export type Job = All["Job"];
export type Limit = All["Limit"];
export type Owner = All["Owner"];
export type Point = All["Point"];
export type Reason = All["Reason"];
export type Schedule = All["Schedule"];
export type Shutdown = All["ShutdownReport"];
export type Spell = All["Spell"];
export type Stage = All["Stage"];
export type State = All["State"];
export type Stats = All["Stats"];
export type Waiting = All["Waiting"];

export type Filters = Omit<NonNullable<operations["cancel_jobs"]["parameters"]["query"]>, "all" | "dry_run">;
export type PassedOver = All["NotRetried"] & All["NotWoken"] & All["NotCancelled"] & All["NotDeleted"];
