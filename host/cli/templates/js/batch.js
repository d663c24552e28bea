/** @import { Failure, Item } from "drainline:plugin/host@1.1.0" */
/** @import { Outcome } from "drainline:plugin/stage@1.1.0" */
/** @typedef {{ tag: "ok", val: Outcome } | { tag: "err", val: Failure }} Result */

export const batch = {
  /**
   * Gives one result for each item, in their order. Do here what the items can share, such as one
   * request for all of them. Return a failure and never throw it: that is a crash of the whole batch.
   * @param {Item[]} items
   * @returns {Promise<Result[]>}
   */
  async runBatch(items) {
    return items.map(greet);
  },
};

export const stage = {
  /**
   * Serves a stage that has no `batch`.
   * @param {Item} item
   * @returns {Promise<Outcome>}
   */
  async run(item) {
    const [result] = await batch.runBatch([item]);
    if (result.tag === "err") throw result.val;
    return result.val;
  },
};

/**
 * Publishes a greeting as a file, and emits a notice that any notifier can deliver.
 * @param {Item} item
 * @returns {Result}
 */
function greet(item) {
  /** @type {{ user?: unknown }} */
  const { user = "world" } = JSON.parse(item.input());
  if (typeof user !== "string") {
    // To be tried again instead: { tag: "transient", val: { message } }
    return { tag: "err", val: { tag: "permanent", val: "bad input: `user`: expected a string" } };
  }
  const greeting = `Hello, ${user}!`;

  const file = item.openOutput("greeting.txt", "text/plain");
  file.append(new TextEncoder().encode(`${greeting}\n`));

  item.emit(JSON.stringify({ event: "greeting.ready", data: { greeting } }));
  return { tag: "ok", val: "done" };
}
