"""What an object asks for, by Kubernetes' rules, and what its pods tell."""

import pytest

from scheduler.executors.kubernetes.formats import (
    affinity,
    demands,
    log_lines,
    manifests,
    scripts,
    sizes,
)
from scheduler.executors.kubernetes.formats.names import WORKFLOWS
from scheduler.executors.kubernetes.formats.objects import Pod, Workload
from scheduler.executors.kubernetes.formats.sizes import MB, Size
from tests.support.kubernetes import container, job, workflow


def asks(**resources):
    return {"resources": resources}


SIDECAR = container(2) | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("pod", "millicpus"),
    [
        ({"containers": [container("250m"), container("0.5")]}, 750),
        ({"containers": [asks(limits={"cpu": 3})]}, 3000),
        ({"containers": [asks(limits={"cpu": 3}, requests={"cpu": 0})]}, 0),
        ({"containers": [container(1)], "initContainers": [container(4), container(2)]}, 4000),
        ({"containers": [container(1)], "initContainers": [SIDECAR]}, 3000),
        ({"containers": [container(1)], "initContainers": [SIDECAR, container(4)]}, 6000),
        ({"containers": [container(1)], "initContainers": [container(4), SIDECAR]}, 4000),
        ({"containers": [container(1)], "overhead": {"cpu": "100m"}}, 1100),
        ({"containers": [container(1)], **asks(requests={"cpu": 2})}, 2000),
    ],
)
def test_a_pods_size(pod, millicpus):
    assert sizes.of_pod(pod).millicpus == millicpus


@pytest.mark.parametrize(
    ("text", "size"), [("1Gi", 1024 * MB), ("1G", 10**9), ("12e6", 12 * 10**6)]
)
def test_memory_is_read_in_each_notation(text, size):
    assert Size.of({"memory": text}).memory == size


def test_a_job_has_as_many_pods_as_run_at_once():
    assert demands.of_job(job("a", "p", spec={"parallelism": 8, "completions": 3})).pods == 3
    assert demands.of_job(job("a", "p", spec={"parallelism": 2, "completions": 9})).pods == 2


def test_a_workflow_takes_each_resource_from_its_annotations_or_else_its_largest_step():
    inline = {"steps": [[{"inline": {"script": container(2, memory="1Gi")}}]]}
    spec = {"templates": [{"container": container(6, gpus=1)}, inline]}
    found = demands.of_workflow(workflow("a", "p", spec=spec))
    assert (found.size.rounded_up(), found.sized_by) == ((6, 1024, 1), "its largest step")
    found = demands.of_workflow(
        workflow("a", "p", spec=spec, cpus=3, memory="2Gi", gpus=0, nodes=2)
    )
    assert (found.pods, found.size.rounded_up(), found.sized_by) == (
        2,
        (3, 2048, 0),
        "its annotations",
    )


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (workflow("a", "p", priority="high"), "shunter/priority, 'high' is no whole number"),
        (workflow("a", "p", memory="-1"), "shunter/memory, '-1' is no quantity"),
        (workflow("a", "p", cpus="NaN"), "'NaN' is no quantity"),
        (workflow("a", "p", nodes=0), "it asks for 0 pods or nodes"),
        (workflow("a", "p", step_cpus="{{inputs.cpus}}"), "declare its size with shunter/cpus"),
        (workflow("a", "p", spec={"templates": ["main"]}), "its spec cannot be read"),
        (workflow("a", "p", spec={"nodeSelector": {"arch": "{{a}}"}}), "must be plain"),
        (workflow("a", "p", spec={"nodeSelector": {"arch": "\0"}}), "must be plain"),
        (
            workflow("a", "p", spec={"templates": [{"affinity": {"nodeAffinity": [1]}}]}),
            "cannot be read",
        ),
        (job("a", "p", pod={"nodeName": "n1"}), "would pass the scheduler by"),
    ],
)
def test_what_cannot_be_sized_is_named(manifest, words):
    read = demands.of_job if manifest["kind"] == "Job" else demands.of_workflow
    assert words in read(manifest).problem


def test_what_is_not_counted_is_warned_of():
    fpga = {"containers": [asks(limits={"example.com/fpga": 1})]}
    assert (
        "keeps no count of example.com/fpga" in demands.of_job(job("a", "p", pod=fpga)).warnings[0]
    )
    hidden = workflow("a", "p", spec={"workflowTemplateRef": {"name": "x"}})
    assert "cannot be sized" in demands.of_workflow(hidden).warnings[1]


def test_confining_keeps_the_authors_affinity_and_replaces_an_earlier_choice():
    zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
    spec = {"affinity": {"nodeAffinity": {affinity.REQUIRED: {"nodeSelectorTerms": [zone]}}}}
    first = {"affinity": affinity.confined(spec, ["n1", "n2"])}
    assert affinity.conditions(first, was_confined=True) == affinity.conditions(spec)
    assert affinity.confined(first, ["n3"], was_confined=True) == affinity.confined(spec, ["n3"])


def test_log_lines_keep_their_order_whatever_their_stamps():
    stamps = ["01.5Z", "01.5Z", "01.25Z", "02Z"]
    lines = [f"2030-01-01T00:00:{stamp} line {n}\n".encode() for n, stamp in enumerate(stamps)]
    positions, texts = zip(*log_lines.numbered([*lines, b"unstamped\n"]), strict=True)
    assert list(positions) == sorted(set(positions))
    assert (texts[0], texts[-1], positions[-1] < log_lines.END) == (
        b"line 0\n",
        b"unstamped\n",
        True,
    )


def test_only_an_interpreter_that_runs_its_argument_is_taken():
    assert not scripts.why_it_cannot_run("#!/usr/bin/env python3\nprint(1)")
    assert "a shell or Python" in scripts.why_it_cannot_run("#!/usr/bin/perl\nprint 1")


def test_a_workflows_defaults_are_sized_and_confined_like_its_templates():
    own = {"podAffinity": {}}
    spec = {"templates": [{"container": {"image": "work"}}]}
    spec["templateDefaults"] = {"container": container(gpus=4), "affinity": own}
    manifest = workflow("a", "p", spec=spec)
    assert demands.of_workflow(manifest).size.gpus == 4
    patch = manifests.admission(manifest, key="k", job=1, nodes=["n1"], deadline_s=None)["spec"]
    assert "n1" in str(patch["templateDefaults"]["affinity"])


@pytest.mark.parametrize(
    ("main_ended", "message", "is_overdue"),
    [("00:10:00", "child 'a-1' failed", True), ("00:09:00", "context deadline exceeded", False)],
)
def test_a_workflow_timed_out_if_its_steps_ran_until_its_deadline(main_ended, message, is_overdue):
    raw = workflow("a", "p", spec={"activeDeadlineSeconds": 600})
    raw["metadata"] |= {"namespace": "n", "uid": "1", "creationTimestamp": "2030-01-01T00:00:00Z"}
    raw["status"] = {"phase": "Failed", "message": message, "startedAt": "2030-01-01T00:00:00Z"}
    raw["status"]["finishedAt"] = "2030-01-01T00:20:00Z"
    raw["status"]["nodes"] = {"a": {"finishedAt": f"2030-01-01T{main_ended}Z"}}
    assert Workload.of(WORKFLOWS, raw).outcome.is_past_deadline == is_overdue


def test_a_pod_fails_with_its_works_exit_code_and_any_size_can_be_read():
    def ended(name, code):
        return [{"name": name, "state": {"terminated": {"exitCode": code}}}]

    status = {"initContainerStatuses": ended("proxy", 143), "containerStatuses": ended("work", 3)}
    raw = {"metadata": {"namespace": "n", "name": "a", "uid": "1"}}
    raw |= {
        "spec": {"containers": [container(memory="9E")]},
        "status": status | {"phase": "Failed"},
    }
    assert Pod.of(raw).failure.code == 3
