"""Excuses the refusals that rest on rules which the description gives only in words."""

import schemathesis

# How the 400's `detail` begins.
RULES = {
    "POST /api/{pipeline}": ("delay: ", "send delay or run_at, not both", "delay may be a year", "run_at may be a year"),
    **{f"POST /api/v1/jobs/{verb}": ("give a filter, or all=true", "counted is not") for verb in ("wake", "cancel", "delete")},
    "POST /api/v1/jobs/retry": ("item_stage also filters", "counted is not"),
    "PUT /api/v1/schedules/{name}": ("cron: ", "every: ", "timezone: ", "spread: "),
}
BULK = "POST /api/{pipeline}/bulk"


@schemathesis.hook
def filter_failure(context, failure, case, response):
    if type(failure).__name__ == "AcceptedNegativeData" and case.operation.label == BULK:
        # A bulk refuses a malformed job inside its 200.
        return response.status_code != 200 or all(it["status"] != 400 for it in response.json()["results"])
    if type(failure).__name__ != "RejectedPositiveData" or response.status_code != 400:
        return True
    return not response.json()["detail"].startswith(RULES.get(case.operation.label, ()))
