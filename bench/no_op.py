"""Does nothing, in Python."""

from componentize_py_types import Ok, Result
from wit_world import exports
from wit_world.exports.stage import Outcome
from wit_world.imports.host import Failure, Item


class Stage(exports.Stage):
    def run(self, item: Item) -> Outcome:
        return Outcome.DONE


class Batch(exports.Batch):
    def run_batch(self, items: list[Item]) -> list[Result[Outcome, Failure]]:
        return [Ok(Outcome.DONE) for _ in items]
