// What can be done to one job. The four buttons keep their places, so none turns up under the pointer.

import { api, explain, isRefusal } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Job } from "../../api/types";
import { shortId } from "../../format";
import { Action } from "../../parts/Action";
import { ask } from "../../parts/dialogs";
import { backToList } from "../../route";
import { countItems } from "../jobs/JobTable";

const about = ({ id }: Job) => ({ params: { path: { id }, query: { view: "summary" as const } } });

/** Why a retry would be refused, as the host itself judges that; null if it would not be. */
export function useRetryRefusal(job: Job) {
  const hasFailed = countItems(job, "failed") > 0;
  const judge = async () => {
    if (!hasFailed) return "";
    try {
      await api.POST("/api/v1/jobs/{id}/retry", { params: { path: { id: job.id }, query: { dry_run: true } } });
      return null;
    } catch (error) {
      if (isRefusal(error, 404, 409)) return explain(error).replace(job.id, shortId(job.id));
      throw error;
    }
  };
  return usePoll(["retry", job.id, hasFailed, job.finished_at], judge, 5000).data;
}

export async function wake(job: Job) {
  await api.POST("/api/v1/jobs/{id}/wake", about(job));
  return `Job ${shortId(job.id)} no longer waits for a time.`;
}

export function Controls({ job, canRetry, canWake }: { job: Job; canRetry: boolean; canWake: boolean }) {
  const name = `job ${shortId(job.id)}`;
  const retry = async () => {
    await api.POST("/api/v1/jobs/{id}/retry", about(job));
    return `The failed items of ${name} are queued again.`;
  };
  const cancel = async () => {
    const body = <p>Its running calls are stopped, and it can never be retried.</p>;
    if (!(await ask({ title: `Cancel ${name}?`, body, verb: "Cancel the job", isFinal: true }))) return;
    await api.POST("/api/v1/jobs/{id}/cancel", about(job));
    return `Cancelled ${name}.`;
  };
  const erase = async () => {
    const [body, here] = [<p>It is erased for good, with its files and logs.</p>, location.hash];
    if (!(await ask({ title: `Delete ${name}?`, body, verb: "Delete the job", isFinal: true }))) return;
    await api.DELETE("/api/v1/jobs/{id}", { params: { path: { id: job.id } } });
    if (location.hash === here) backToList();
    return `Deleted ${name}.`;
  };
  return (
    <>
      <Action name={`Retry ${name}`} run={retry} isOff={!canRetry} look="primary">
        Retry
      </Action>
      <Action name={`Wake ${name}`} run={() => wake(job)} isOff={!canWake}>
        Wake
      </Action>
      <Action name={`Cancel ${name}`} run={cancel} isOff={job.finished_at != null} look="danger">
        Cancel
      </Action>
      <Action name={`Delete ${name}`} run={erase} look="danger">
        Delete
      </Action>
    </>
  );
}
