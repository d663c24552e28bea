// The API's answers, as /openapi.json describes them, and what the pages share.

type State = "queued" | "running" | "succeeded" | "failed" | "cancelled";

interface Job {
  id: string;
  pipeline: string;
  state: State;
  owner: string | null;
  request: unknown;
  created_at: string;
  finished_at: string | null;
  item_counts: Record<string, Record<State, number>>;
  truncated?: boolean;
  items: Item[];
  artifacts: Artifact[];
}

interface Item {
  id: string;
  parent: string | null;
  stage: string;
  state: State;
  attempt: number;
  interruptions: number;
  crashes: number;
  blocked: string | null;
  waiting: { reason: string; name: string | null; until: string | null } | null;
  due_at: string | null;
  plugin_digest: string | null;
  progress: { done: number; total: number | null } | null;
  emitted: unknown[] | null;
  error: string | null;
  log: string;
  attempts: Attempt[];
  abridged: boolean;
}

interface Attempt {
  attempt: number;
  outcome: string;
  error: string | null;
  plugin_digest: string;
  started_at: string;
  waited_ms: number;
  worked_ms: number;
}

interface Artifact {
  id: string;
  name: string;
  media_type: string;
  size: number;
  sha256: string;
  url: string;
  expires_at: string;
}

interface Stage {
  name: string;
  gone: boolean;
  plugin: string | null;
  next: string[];
  wait: { signals: string[] } | null;
  on_failure: string | null;
  concurrency: number;
  paused: boolean;
  queued: number;
  running: number;
  succeeded: number;
  failed: number;
  oldest_age_ms: number | null;
  problem: string | null;
}

interface Stats {
  jobs: Record<State, number>;
  stages: Stage[];
  pipelines: { name: string; start: string; unique_by: string | null; owner_by: string | null }[];
  config_problem: string | null;
  problems: string[];
  suspect: string | null;
}

interface PluginStatus {
  name: string;
  digest: string | null;
  error: string | null;
}

interface Host {
  id: string;
  name: string;
  version: string;
  started_at: string;
  plugins: Record<string, string>;
  differing_stages: string[];
}

interface Shutdown {
  signal: string;
  host: string;
  started_at: string;
  grace_ms: number;
  hurried: boolean;
  api_stopped_after_ms: number;
  sources?: { name: string; stopped_after_ms: number }[];
  stages: { name: string; finished: number; saved: number; interrupted: number; stopped_after_ms: number }[];
}

/** The routes under api/v1/ that take no id. */
interface Answers {
  stats: Stats;
  jobs: { jobs: Job[]; next_cursor: string | null };
  plugins: { plugins: PluginStatus[] };
  hosts: { hosts: Host[] };
  shutdowns: { shutdowns: Shutdown[] };
}

/** What a page is drawn from, besides what it fetches itself. */
interface Scene {
  stats: Stats;
  plugins: PluginStatus[];
  query: URLSearchParams;
}

type Child = Node | string | null | undefined | false | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined>;

interface JSON {
  /** Not yet in every browser. */
  rawJSON?(text: string): unknown;
}
