// Says what an action has done. Bad news stays until it is dismissed.

import { effect, signal } from "@preact/signals";
import { token } from "../api/client";

const SHOWN_FOR_MS = 8000;
const MOST = 3;

export interface News {
  text: string;
  details?: string[];
  tone?: "failed" | "paused";
}

const toasts = signal<(News & { id: number })[]>([]);
effect(() => void (token.value === null && (toasts.value = [])));
let made = 0;

const dismiss = (id: number) => (toasts.value = toasts.value.filter((it) => it.id !== id));

export function tell(news: string | News) {
  const toast = { ...(typeof news === "string" ? { text: news } : news), id: ++made };
  toasts.value = [...toasts.value, toast].slice(-MOST);
  if (!toast.tone) setTimeout(() => dismiss(toast.id), SHOWN_FOR_MS);
}

export const Toasts = () => (
  <div class="toasts" role="status">
    {toasts.value.map(({ id, text, details, tone }) => (
      <div key={id} class={`toast ${tone ?? "succeeded"}`}>
        <div>
          <p>{text}</p>
          {details?.map((line) => (
            <p key={line} class="quiet">
              {line}
            </p>
          ))}
        </div>
        {tone && (
          <button type="button" onClick={() => dismiss(id)}>
            Dismiss
          </button>
        )}
      </div>
    ))}
  </div>
);
