// Submits a job. It starts afresh each time that it is opened.

import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { api, explain, newKey, verbatim } from "../api/client";
import type { Stats } from "../api/types";
import { shortId } from "../format";
import { Dialog } from "../parts/dialogs";
import { type News, tell } from "../parts/toasts";
import { go, link } from "../route";

/** A request with a blank for each plain key that the pipeline points to. */
function outline(pipeline?: Stats["pipelines"][number]) {
  const pointers = [pipeline?.unique_by, pipeline?.owner_by, pipeline?.order_by];
  const keys = pointers.flatMap((pointer) => /^\/([^/~]+)$/.exec(pointer ?? "")?.[1] ?? []);
  return JSON.stringify(Object.fromEntries(keys.map((key) => [key, ""])), null, 2);
}

/** For the answer to a submit, or to a schedule's run. */
export function receipt(id: string, status: number): string | News {
  if (status === 202) return `Submitted job ${shortId(id)}.`;
  return { text: `No new job was made: job ${shortId(id)} already has this request.`, tone: "paused" };
}

export function Composer({ stats: { pipelines }, close }: { stats: Stats; close: () => void }) {
  const [pipeline, setPipeline] = useState(pipelines[0]?.name ?? "");
  const [typed, setTyped] = useState<string | null>(null);
  const [{ isBusy, error }, setState] = useState({ isBusy: false, error: "" });
  const request = typed ?? outline(pipelines.find(({ name }) => name === pipeline));
  // Pressing again after a lost answer sends the same key, and so makes no second job.
  const key = useMemo(newKey, [pipeline, request]);
  const isOpen = useRef(true);
  useEffect(() => () => void (isOpen.current = false), []);

  const submit = async () => {
    if (isBusy) return;
    setState({ isBusy: true, error: "" });
    try {
      const params = { path: { pipeline }, header: { "Idempotency-Key": key } };
      const { data, response } = await api.POST("/api/{pipeline}", { params, ...verbatim(request) });
      tell(receipt(data?.id ?? "", response.status));
      if (!isOpen.current) return;
      close();
      go(link("jobs", data?.id));
    } catch (why) {
      if (isOpen.current) setState({ isBusy: false, error: explain(why) });
      else tell({ text: `Submit to ${pipeline}: ${explain(why)}`, tone: "failed" });
    }
  };
  const choose = (name: string) => {
    setPipeline(name);
    setTyped(null);
  };
  return (
    <Dialog title="Submit a job" onSubmit={() => void submit()} onClose={close}>
      <label>
        <span>Pipeline</span>
        <select value={pipeline} onChange={(event) => choose(event.currentTarget.value)} required>
          {pipelines.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </label>
      <label>
        <span>Request, as a JSON object</span>
        <textarea
          rows={8}
          spellcheck={false}
          autocapitalize="off"
          value={request}
          onInput={(event) => setTyped(event.currentTarget.value)}
          required
        />
      </label>
      <p class="error" role="alert">
        {error}
      </p>
      <div class="buttons">
        <button type="button" onClick={close}>
          Close
        </button>
        <button class="primary" aria-busy={isBusy} aria-disabled={isBusy}>
          Submit
        </button>
      </div>
    </Dialog>
  );
}
