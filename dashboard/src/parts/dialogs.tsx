// Modal dialogs, and the question that comes before what cannot be undone.

import { effect, signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { token } from "../api/client";
import type { Parent } from "./basics";

/** It is open for as long as it is drawn. `onSubmit` gets the form's fields. */
export function Dialog(props: Parent<{ title: string; onSubmit: (fields: FormData) => void; onClose: () => void }>) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing gives the focus back, which removing it would not.
    return () => element?.close();
  }, []);
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    props.onSubmit(new FormData(event.target as HTMLFormElement));
  };
  return (
    <dialog ref={dialog} class="card" aria-label={props.title} onCancel={props.onClose}>
      <form class="fields" onSubmit={submit}>
        <h2>{props.title}</h2>
        {props.children}
      </form>
    </dialog>
  );
}

interface Question {
  title: string;
  body: ComponentChildren;
  /** The label of the button that goes ahead. */
  verb: string;
  isFinal?: boolean;
}

const open = signal<(Question & { answer: (fields: FormData | null) => void }) | null>(null);
effect(() => void (token.value === null && open.peek()?.answer(null)));

/** Gives the fields in its body, or null if the user thinks better of it. */
export function ask(question: Question) {
  open.peek()?.answer(null);
  return new Promise<FormData | null>((resolve) => {
    const answer = (fields: FormData | null) => {
      open.value = null;
      resolve(fields);
    };
    open.value = { ...question, answer };
  });
}

export function Questions() {
  if (!open.value) return null;
  const { title, body, verb, isFinal, answer } = open.value;
  return (
    <Dialog key={title} title={title} onSubmit={answer} onClose={() => answer(null)}>
      {body}
      <div class="buttons">
        <button type="button" onClick={() => answer(null)}>
          Go back
        </button>
        <button class={isFinal ? "primary danger" : "primary"}>{verb}</button>
      </div>
    </Dialog>
  );
}
