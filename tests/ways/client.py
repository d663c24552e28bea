"""Runs jobs through the generated client. The arguments are the host, its token and a request."""

import json
import sys
import time

from drainline_client import AuthenticatedClient
from drainline_client.api.jobs import get_job, submit_job, submit_jobs
from drainline_client.models import BulkJobs, SubmitJobBody

url, token, request = sys.argv[1:]
client = AuthenticatedClient(url, token)
body = SubmitJobBody.from_dict(json.loads(request))
receipt = submit_job.sync("work", client=client, body=body, idempotency_key="once")
while not (job := get_job.sync(receipt.id, client=client)).finished_at:
    time.sleep(0.05)
assert job.status_url == receipt.status_url
print(job.state, job.artifacts[0].name)

jobs = BulkJobs.from_dict({"jobs": [{"request": {}}, {"request": {}, "delay": "soon"}]})
print(*(it.status for it in submit_jobs.sync("work", client=client, body=jobs).results))
print(submit_job.sync("none", client=client, body=body).status)
