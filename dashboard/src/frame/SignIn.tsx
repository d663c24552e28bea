// Takes a token, once the host has said that it knows it.

import { useEffect, useRef, useState } from "preact/hooks";
import { api, bearer, isRefusal, token } from "../api/client";
import { signInError } from "../api/pulse";

const PATIENCE_MS = 5000;

/** Gives what is wrong with it, if anything. */
async function check(secret: string) {
  try {
    // The host answers this from memory, even while its store is down.
    await api.GET("/api/v1/plugins", {
      headers: { authorization: bearer(secret) },
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    return "";
  } catch (error) {
    if (isRefusal(error, 401)) return "The host does not know this token.";
    if (isRefusal(error, 403)) return "This is one of the narrow tokens. The dashboard needs api_token.";
    return "The host does not answer, so the token cannot be checked.";
  }
}

export function SignIn() {
  const [isBusy, setBusy] = useState(false);
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = "Drainline";
    field.current?.focus();
  }, []);
  const submit = async (event: SubmitEvent) => {
    event.preventDefault();
    const secret = field.current?.value.trim() ?? "";
    setBusy(true);
    signInError.value = await check(secret);
    setBusy(false);
    if (!signInError.value) token.value = secret;
  };
  return (
    <main class="welcome">
      <form class="card fields" onSubmit={(event) => void submit(event)}>
        <h1 class="brand">
          <img src="assets/icon.svg" alt="" />
          Drainline
        </h1>
        <label>
          <span>API token</span>
          <input ref={field} type="password" autocomplete="current-password" required />
        </label>
        <p class="quiet">
          This is <code>api_token</code> in the host’s config. Only this tab keeps it.
        </p>
        <p class="error" role="alert">
          {signInError.value}
        </p>
        <button class="primary" aria-busy={isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}
