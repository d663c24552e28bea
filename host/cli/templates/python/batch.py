"""A Drainline plugin. Import at the top of the file: the build bundles only what it sees load."""

import json

from componentize_py_types import Err, Ok, Result
from wit_world import exports
from wit_world.exports.stage import Outcome
from wit_world.imports.host import Failure, Failure_Permanent, Item

import web


class Batch(exports.Batch):
    @web.share_failure
    def run_batch(self, items: list[Item]) -> list[Result[Outcome, Failure]]:
        """Give one result for each item, in their order.

        Do here what the items can share, such as one request for all of them. An `Err` in the list
        is that item's failure, and one that is raised is every item's.
        """
        return [greet(item) for item in items]


class Stage(exports.Stage):
    def run(self, item: Item) -> Outcome:
        """Serve a stage that has no `batch`."""
        [result] = Batch().run_batch([item])
        if isinstance(result, Err):
            raise result
        return result.value


def greet(item: Item) -> Result[Outcome, Failure]:
    """Publish a greeting as a file, and emit a notice that any notifier can deliver."""
    user = json.loads(item.input()).get("user", "world")
    if not isinstance(user, str):
        # To be tried again instead: Failure_Transient(Retry(message, after_ms=None))
        return Err(Failure_Permanent("bad input: `user`: expected a string"))
    greeting = f"Hello, {user}!"

    with item.open_output("greeting.txt", "text/plain") as file:
        file.append(f"{greeting}\n".encode())

    item.emit(json.dumps({"event": "greeting.ready", "data": {"greeting": greeting}}))
    return Ok(Outcome.DONE)
