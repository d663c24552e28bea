/** @import { Failure, Item } from "drainline:plugin/host@1.1.0" */
/** @import { Outcome } from "drainline:plugin/stage@1.1.0" */

export const stage = {
  /**
   * Publishes a greeting as a file, and emits a notice that any notifier can deliver.
   * @param {Item} item
   * @returns {Outcome}
   */
  run(item) {
    /** @type {{ user?: unknown }} */
    const { user = "world" } = JSON.parse(item.input());
    if (typeof user !== "string") {
      // To be tried again instead: { tag: "transient", val: { message } }
      throw /** @satisfies {Failure} */ ({
        tag: "permanent",
        val: "bad input: `user`: expected a string",
      });
    }
    const greeting = `Hello, ${user}!`;

    const file = item.openOutput("greeting.txt", "text/plain");
    file.append(new TextEncoder().encode(`${greeting}\n`));

    item.emit(JSON.stringify({ event: "greeting.ready", data: { greeting } }));
    return "done";
  },
};
