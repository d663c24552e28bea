// Fields whose value lives in the address.

import { useEffect, useState } from "preact/hooks";
import { go, linkWith, route } from "../route";

/** A change of filter starts again from the first page. */
const set = (name: string, value: string) => go(linkWith({ [name]: value, cursor: undefined }));

/** A choice is a value, or a value and its label. */
export function Select({ label, name, choices }: { label: string; name: string; choices: (string | string[])[] }) {
  const given = route.value.query[name] ?? "";
  const all = [["", "any"], ...choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice))];
  const chosen = (all.find(([value]) => value === given) ?? all.find(([value]) => value === given.toLowerCase()))?.[0];
  return (
    <label>
      <span>{label}</span>
      <select value={chosen ?? given} onChange={(event) => set(name, event.currentTarget.value)}>
        {(chosen === undefined ? [...all, [given, given]] : all).map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

interface TextProps {
  label: string;
  name: string;
  suggest?: (typed: string) => Promise<string[]>;
}

const SUGGEST_AFTER_MS = 200;

/** It takes effect on Enter, when it loses the focus, and as soon as it is emptied. */
export function Text({ label, name, suggest }: TextProps) {
  const given = route.value.query[name] ?? "";
  const [typed, setTyped] = useState(given);
  const [suggestions, setSuggestions] = useState<string[]>([]);
  useEffect(() => setTyped(given), [given]);
  useEffect(() => {
    if (!suggest || !typed.trim()) return;
    const timer = setTimeout(() => void suggest(typed.trim()).then(setSuggestions, () => {}), SUGGEST_AFTER_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const apply = (value: string) => {
    setTyped(value.trim());
    set(name, value.trim());
  };
  return (
    <label>
      <span>{label}</span>
      <input
        type="search"
        value={typed}
        list={suggest && `${name}-suggestions`}
        autocapitalize="off"
        spellcheck={false}
        onInput={({ currentTarget: { value } }) => (value ? setTyped(value) : apply(""))}
        onChange={(event) => apply(event.currentTarget.value)}
      />
      {suggest && (
        <datalist id={`${name}-suggestions`}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
    </label>
  );
}

/** In this browser's time zone. */
export function Moment({ label, name }: { label: string; name: string }) {
  const given = new Date(route.value.query[name] ?? NaN);
  const local = new Date(given.getTime() - given.getTimezoneOffset() * 60_000).toJSON() as string | null;
  return (
    <label>
      <span>{label}</span>
      <input
        type="datetime-local"
        value={local?.slice(0, 16) ?? ""}
        onChange={({ currentTarget: { value } }) => set(name, (new Date(value).toJSON() as string | null) ?? "")}
      />
    </label>
  );
}
