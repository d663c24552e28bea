// What is wrong with the host. The gravest stays in sight however far the page is scrolled.

import { outage, stats } from "../api/pulse";
import { clock } from "../format";

export function Banners() {
  const lost = outage.value;
  const alerts = stats.value?.alerts ?? [];
  const figures = lost?.since ? ` The figures below are from ${clock(lost.since)}.` : "";
  const silence = lost?.why ? `New jobs are being refused: ${lost.why}.` : "The host does not answer.";
  const grave = lost ? [silence + figures] : alerts.filter((it) => it.level === "refusing").map((it) => it.text);
  return (
    <>
      <div class="banners grave" role="alert">
        {grave.map((text) => (
          <p key={text} class="banner failed">
            {text}
          </p>
        ))}
      </div>
      <div class={`banners ${lost ? "old" : ""}`} role="status">
        {alerts.map(
          ({ level, text }) =>
            level !== "refusing" && (
              <p key={text} class={`banner ${level === "problem" ? "failed" : "paused"}`}>
                {text}
              </p>
            ),
        )}
      </div>
    </>
  );
}
