// Answers in sentences: is anything wrong, and since when?

import { api, body, now } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Event, Failures, Owner, Spell, Stats } from "../../api/types";
import { clip, plural, sum } from "../../format";
import { JobLink, OwnerLink, StageLink, Time } from "../../parts/basics";
import { jobsLink } from "../../route";

const DAY_MS = 86_400_000;
const MOST_OF_A_KIND = 4;

function headline({ alerts, stages }: Stats, { spells, stages: counts }: Failures, owners: Owner[]): [string, string] {
  const [failing, failed] = [spells.filter((it) => !it.is_over), sum(counts, (it) => it.failed)];
  if (alerts.some(({ level }) => level === "refusing")) return ["failed", "New jobs are being refused"];
  if (failing.length > 0)
    return [
      "failed",
      failing.length === 1 ? `The stage ${failing[0]?.stage} is failing` : `${failing.length} stages are failing`,
    ];
  if (alerts.some(({ level }) => level === "problem")) return ["failed", "The host has a problem"];
  if (failed > 0) return ["paused", `Nothing is failing now, but ${plural(failed, "item")} failed earlier`];
  if (owners.length > 0 || stages.some(({ paused }) => paused))
    return ["paused", "Nothing is failing, but work is paused"];
  return ["succeeded", "Nothing is wrong now"];
}

export function SpellLine({ spell: { stage, from, to, failed_calls, is_over, job, error } }: { spell: Spell }) {
  return (
    <li class={`dot ${is_over ? "paused" : "failed"}`}>
      <StageLink name={stage} />{" "}
      {is_over ? (
        <>
          {from.slice(0, 19) === to.slice(0, 19) ? (
            "failed at"
          ) : (
            <>
              was failing from <Time at={from} plain /> to
            </>
          )}{" "}
          <Time at={to} />
        </>
      ) : (
        <>
          has been failing since <Time at={from} />
        </>
      )}
      : {plural(failed_calls, "failed call")}.{" "}
      {job && error && (
        <>
          The last, in job <JobLink id={job} />: <bdi class="error">{clip(error, 200)}</bdi>{" "}
        </>
      )}
      {!is_over && <a href={jobsLink({ stage, failing: "true" })}>See its jobs</a>}
    </li>
  );
}

export function Verdict({ stats, failures, events = [] }: { stats: Stats; failures: Failures; events?: Event[] }) {
  const busiest = usePoll(["busiest"], () => body(api.GET("/api/v1/owners")), 5000).data?.owners ?? [];
  const owners = busiest.filter(({ paused, unfinished_jobs }) => paused && unfinished_jobs > 0);
  const [tone, text] = headline(stats, failures, owners);
  const spells = [
    ...failures.spells.filter((it) => !it.is_over),
    ...failures.spells.filter((it) => it.is_over).slice(0, MOST_OF_A_KIND),
  ];
  const crashes = events.filter(({ kind, at }) => kind === "crash" && now() - Date.parse(at) < DAY_MS);
  return (
    <section class={`card verdict ${tone}`} aria-label="Health">
      <h2>{text}</h2>
      <ul>
        {spells.map((spell) => (
          <SpellLine key={spell.stage + spell.from} spell={spell} />
        ))}
        {crashes.slice(0, MOST_OF_A_KIND).map(({ host, at }) => (
          <li key={host + at} class="dot failed">
            The host {host} crashed. It was last seen at <Time at={at} />.
          </li>
        ))}
        {stats.stages.map(
          ({ name, paused, queued }) =>
            paused && (
              <li key={name} class="dot paused">
                <StageLink name={name} /> is paused, with {plural(queued, "item")} waiting.
              </li>
            ),
        )}
        {owners.slice(0, MOST_OF_A_KIND).map(({ name, unfinished_jobs }) => (
          <li key={name} class="dot paused">
            The owner <OwnerLink name={name} /> is paused, with {plural(unfinished_jobs, "unfinished job")}.
          </li>
        ))}
      </ul>
    </section>
  );
}
