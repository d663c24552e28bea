"""Runs the scaffold's code, the guide's example, or a line of the guide's tables."""

import json
from pathlib import Path

import contents
import greet
import greet_all
import pack
import post
import web
from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.stage import Outcome
from wit_world.imports import mail
from wit_world.imports.host import Failure_Transient, Retry


class Stage(exports.Stage):
    def run(self, item):
        match json.loads(item.request()).get("try"):
            case None:
                return greet.Stage().run(item)
            case "post":
                return post.Stage().run(item)
            case "zip":
                return pack.Stage().run(item)
            case "join":
                return contents.Stage().run(item)
            case "signal":
                return call_back(item)
            case "alone":
                return greet_all.Stage().run(item)
            case "transient":
                raise Err(Failure_Transient(Retry("not now", None)))
            case "crash":
                raise ValueError("a bug")
            case "wait" if item.last_checkpoint() is None:
                item.checkpoint(b"1")
                item.resume_after(50)
                return Outcome.SUSPENDED
            case "meta":
                item.emit(item.meta())
            case "bare":
                web.request("GET", json.loads(item.config())["url"]).raise_for_status()
            case "mail":
                mail.Message("a@example.org", "subject", "text").send()
            case "read":
                item.emit(json.dumps(Path("/wiki/page").read_text()))
        return Outcome.DONE


class Batch(exports.Batch):
    @web.share_failure
    def run_batch(self, items):
        if json.loads(items[0].input()).get("try") == "post":
            web.request("GET", json.loads(items[0].config())["url"]).raise_for_status()
        for item in items:
            item.emit(str(len(items)))
        return greet_all.Batch().run_batch(items)


def call_back(item):
    if (answer := item.signal("answered")) is not None:
        item.emit(answer)
        return Outcome.DONE
    body = json.dumps({"callback": item.signal_url("answered", 3_600_000)})
    web.request("POST", json.loads(item.config())["url"], body=body.encode())
    item.resume_on(["answered"], 3_600_000)
    return Outcome.SUSPENDED
