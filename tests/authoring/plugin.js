// Runs the scaffold's code, the guide's example, or a line of the guide's tables.

import { Message } from "drainline:plugin/mail@1.1.0";
import * as contents from "./contents.js";
import * as greet from "./greet.js";
import * as greetAll from "./greet_all.js";
import * as pack from "./pack.js";
import * as post from "./post.js";

export const stage = {
  run(item) {
    switch (JSON.parse(item.request()).try) {
      case undefined:
        return greet.stage.run(item);
      case "post":
        return post.stage.run(item);
      case "zip":
        return pack.stage.run(item);
      case "join":
        return contents.stage.run(item);
      case "signal":
        return callBack(item);
      case "alone":
        return greetAll.stage.run(item);
      case "transient":
        throw { tag: "transient", val: { message: "not now" } };
      case "crash":
        throw new Error("a bug");
      case "wait":
        if (item.lastCheckpoint()) return "done";
        item.checkpoint(new Uint8Array([1]));
        item.resumeAfter(50n);
        return "suspended";
      case "meta":
        item.emit(item.meta());
        return "done";
      case "mail":
        new Message("a@example.org", "subject", "text").send();
    }
    return "done";
  },
};

export const batch = {
  runBatch(items) {
    for (const item of items) item.emit(String(items.length));
    return greetAll.batch.runBatch(items);
  },
};

async function callBack(item) {
  const answer = item.signal("answered");
  if (answer !== undefined) {
    item.emit(answer);
    return "done";
  }
  const body = JSON.stringify({ callback: item.signalUrl("answered", 3_600_000n) });
  await (await fetch(JSON.parse(item.config()).url, { method: "POST", body })).text();
  item.resumeOn(["answered"], 3_600_000n);
  return "suspended";
}
