// What is failing now, grouped by cause.

import { api, body } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Cause } from "../../api/types";
import { clip, count, plural } from "../../format";
import { Table } from "../../parts/Table";
import { Card, Quiet, StageLink, Time } from "../../parts/basics";
import { jobsLink, linkWith, route } from "../../route";

const FEW = 6;

export const useFailures = () => usePoll(["failures"], () => body(api.GET("/api/v1/failures")), 3000);

/** By its latest error. */
export function CauseName({ cause }: { cause: string }) {
  const found = useFailures().data?.causes.find((it) => it.cause === cause);
  return <>{found ? `errors like “${clip(found.error, 120)}”` : cause}</>;
}

export function Causes({ causes }: { causes: Cause[] }) {
  if (causes.length === 0) return null;
  const shown = route.value.query.causes ? causes : causes.slice(0, FEW);
  const items = ({ is_sample }: Cause, value: number) => (value === 0 ? "–" : count(value) + (is_sample ? "+" : ""));
  const jobs = ({ stage, cause, jobs, is_sample }: Cause) => (
    <a href={jobsLink({ stage, cause })}>{is_sample ? `${count(jobs)}+ jobs` : plural(jobs, "job")}</a>
  );
  const rest = shown.length < causes.length && <a href={linkWith({ causes: "all" })}>All {causes.length} causes</a>;
  return (
    <Card title="Failures by cause" aside={rest}>
      <Table
        rows={shown}
        id={(it) => it.stage + it.cause}
        columns={[
          [
            "Stage",
            (it) => (
              <b>
                <StageLink name={it.stage} />
              </b>
            ),
            "bare whole",
          ],
          [
            "Latest error",
            (it) => (
              <>
                <bdi class="error">{clip(it.error, 240)}</bdi> {it.reason && <Quiet>({it.reason})</Quiet>}
              </>
            ),
            "wide bare",
          ],
          ["Failed", (it) => items(it, it.failed), "number"],
          ["Retrying", (it) => items(it, it.retrying), "number"],
          ["Jobs", jobs, "number"],
          ["Last", (it) => <Time at={it.last_at} />, "number whole"],
        ]}
      />
    </Card>
  );
}
