// The buttons that pause and resume a stage or an owner, which several pages have.

import { api } from "../api/client";
import { Action } from "./Action";
import type { Parent } from "./basics";

type Props = Parent<{ name: string; paused: boolean }>;

export function StageSwitch({ name, paused, children }: Props) {
  const run = async () => {
    await api.POST(`/api/v1/stages/{name}/${paused ? "resume" : "pause"}`, { params: { path: { name } } });
    return paused ? `Resumed ${name}.` : `Paused ${name}. Its running items will finish.`;
  };
  const verb = paused ? "Resume" : "Pause";
  return (
    <Action name={`${verb} ${name}`} run={run}>
      {children ?? verb}
    </Action>
  );
}

export function OwnerSwitch({ name, paused, children }: Props) {
  const run = async () => {
    await api.PUT("/api/v1/owners/{owner}", { params: { path: { owner: name } }, body: { paused: !paused } });
    return paused
      ? `Resumed ${name}.`
      : `Paused ${name}. Their running calls will finish, and their jobs are still accepted.`;
  };
  const verb = paused ? "Resume" : "Pause";
  return (
    <Action name={`${verb} ${name}`} run={run}>
      {children ?? verb}
    </Action>
  );
}
