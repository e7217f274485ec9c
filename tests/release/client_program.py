"""A user's program, written against 0.1.0. It calls every documented method of `Client`."""

import pytest

import shunter
from shunter.errors import Refused

client = shunter.Client()
assert client.pool("rigs") in list(client.pools())
assert client.preview(pool="default", command="true")["expected_start"]

fields = {"pool": "default", "command": "echo hello; exit 3", "held": True}
job_id = client.submit(key="once", **fields)["id"]
assert client.submit(key="once", **fields)["id"] == job_id
assert client.change(job_id, name="greeting")["name"] == "greeting"
assert ([job["id"] for job in client.jobs(q="greeting")], client.count(q="greeting")) == (
    [job_id],
    1,
)
dependant = client.submit(pool="default", command="true", after=[job_id], after_outcome="any")["id"]
assert client.why(dependant)["reason"]["code"] == "dependency"
assert [job["id"] for job in client.blockers(dependant)] == [job_id]
assert client.hold(dependant)["held"]
assert client.cancel(dependant)["state"] == "cancelled"

client.release(job_id)
assert client.wait(job_id, 60)["exit_code"] == 3
[attempt] = client.attempts(job_id)
assert (client.log(job_id), client.log_from(job_id, attempt["id"], 2)) == (
    b"hello\n",
    (b"llo\n", 6),
)
assert client.profile(job_id)["job"] == client.job(job_id)["id"] == job_id

array_id = client.submit(pool="default", command="true", array=3, held=True)["array_id"]
assert client.array(array_id)["states"] == {"queued": 3}
assert client.cancel_array(array_id)["states"] == {"cancelled": 3}

lease = client.submit(pool="rigs")["id"]
while client.renew(lease)["state"] == "queued":
    pass
assert client.finish(lease)["state"] == "succeeded"

with pytest.raises(Refused) as refusal:
    client.submit(pool="default", command="true", cpus=0)
assert (refusal.value.status, list(refusal.value.faults)) == (400, ["cpus"])
with pytest.raises(Refused) as refusal:
    client.call("POST", f"jobs/{job_id}/hold/")
assert refusal.value.status == 409

print(shunter.__file__)
