// A button that changes something. Each waits for its own answer only, and shows that it does.

import { useRef, useState } from "preact/hooks";
import { explain } from "../api/client";
import { refresh } from "../api/pulse";
import type { Parent } from "./basics";
import { type News, tell } from "./toasts";

/** The second half of a double click must not meet a button that now does the opposite. */
const DEAF_FOR_MS = 1000;

interface Props {
  /** For an error, and for a screen reader: "Pause notify". */
  name: string;
  /** It gives the news, or nothing if the user has thought better of it. */
  run: () => Promise<string | News | undefined>;
  /** It stays in its place, with the focus, and does nothing. */
  isOff?: boolean;
  look?: "primary" | "danger";
}

export function Action({ name, run, isOff, look, children }: Parent<Props>) {
  const [phase, setPhase] = useState<"ready" | "busy" | "deaf">("ready");
  const isTaken = useRef(false);
  const press = async () => {
    if (isOff || isTaken.current) return;
    isTaken.current = true;
    setPhase("busy");
    const news = await run().catch((error: unknown): News => ({ text: `${name}: ${explain(error)}`, tone: "failed" }));
    if (news) {
      tell(news);
      refresh();
      setPhase("deaf");
      await new Promise((resolve) => setTimeout(resolve, DEAF_FOR_MS));
    }
    isTaken.current = false;
    setPhase("ready");
  };
  return (
    <button
      type="button"
      class={look}
      aria-label={name}
      aria-busy={phase === "busy"}
      aria-disabled={isOff || phase !== "ready"}
      onClick={() => void press()}
    >
      {children}
    </button>
  );
}
