from collections import Counter

import pytest

from scheduler.engine import Request
from scheduler.executors.slurm.formats import codes, config, hosts, layout, queue, sbatch, values
from tests.scheduler.slurm import recorded

both = pytest.mark.parametrize("version", recorded.VERSIONS)


@both
def test_awkward_names_are_read_exactly(version):
    names = {label: entry.name for label, entry in recorded.entries(version).items()}
    assert [names[str(number)] for number in (5, 11, 12, 13, 21, 22, 23)] == [
        "train model v2",
        "a|b|c",
        'say "hi" it\'s \\ ok',
        "résumé 日本語 🚀",
        "two\nlines\ttab",
        "x JobState=RUNNING UserId=root(0)",
        "bell\x07 us\x1f rs\x1e",
    ]
    assert recorded.entries(version)["12"].comment == 'note: x=1 | y="2"'


@both
def test_states_and_endings_are_the_same_in_both_spellings(version):
    entries = recorded.entries(version)
    ended = [(entries[n].state, *entries[n].ending[1:3]) for n in "1234"]
    assert ended == [
        ("succeeded", 0, None),
        ("failed", 3, None),
        ("failed", 137, 9),
        ("cancelled", 143, 15),
    ]
    assert Counter(entry.state for entry in entries.values())["running"] == 4
    assert entries["22"].state == "queued"
    assert (entries["5"].hosts, entries["10"].started_at) == ("node[1-2]", None)
    assert entries["10"].estimate == entries["5"].started_at + 7200


@both
def test_requests_are_per_node(version):
    entries = recorded.entries(version)
    assert [(entries[n].request[:4], entries[n].time_limit_s) for n in ("5", "6", "10", "13")] == [
        ((2, 6, 4096, 0), 7200),
        ((1, 4, 8192, 2), None),
        ((2, 8, 4000, 0), 86_400),
        ((1, 1, 500, 1), 1800),
    ]
    assert entries["24"].partitions == ("main", "short")


@both
def test_an_array_becomes_its_tasks_up_to_a_limit(version):
    entries = recorded.entries(version).values()
    assert sorted(entry.task for entry in entries if entry.array == 7) == list(range(1, 13))
    assert sum(entry.array == 20 for entry in entries) == 39
    assert len(entries) == 28 - 2 + 10 + 39
    few = queue.read(recorded.text(version, "squeue"), recorded.TOKEN, max_tasks=2)
    assert [entry.label for entry in few if entry.array == 20] == ["20_1", "20_3"]


@both
def test_nodes_have_their_size_use_and_state(version):
    gpu1, node1, _, node2, _ = recorded.nodes(version)
    assert gpu1[:6] == ("gpu1", "gpu", (8, 32000, 2), (4, 8192, 2), False, True)
    assert (gpu1.features, gpu1.note) == (("nvlink", "bigmem"), 'fan "2" | replace soon')
    assert (node1.free, node2.free, node2.is_available) == ((0, 11904, 0), (2, 10904, 0), True)


@pytest.mark.parametrize(("complete", "long"), [("down", "down*"), ("idle", "idle*")])
def test_a_node_that_does_not_respond_is_down(complete, long):
    text = recorded.text("22.05", "sinfo").replace("allocated+drain", complete)
    assert hosts.read(text.replace("draining", long), recorded.TOKEN)[0].is_down


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-20], "ends within a record"),
        (lambda text: text.replace("~f9c41e~", "", 1), "36 columns in place of 37"),
        (lambda text: text.replace("1798200624", "2026-12-26T12:10:24"), "job '13' cannot be read"),
    ],
)
def test_damaged_output_is_refused_whole(damage, cause):
    with pytest.raises(layout.Unreadable, match=cause):
        queue.read(damage(recorded.text("22.05", "squeue")), recorded.TOKEN, max_tasks=10)


@pytest.mark.parametrize(
    ("columns", "gpus"),
    [
        ({"tres_per_task": "gres:gpu:1", "NumTasks": "6"}, 3),
        ({"tres_per_task": "cpu=2,gres/gpu:a100=2", "NumTasks": "4"}, 4),
        ({"tres_per_task": "cpu=2", "NumTasks": "4"}, 0),
        ({"tres_per_task": "gres:gpu:1", "NumTasks": "4294967294"}, 1),
        ({"tres_per_socket": "gres/gpu:2", "Sockets": "2"}, 4),
        ({"tres_per_socket": "gres/gpu:2", "Sockets": "*"}, 2),
        ({"tres_per_task": "gres/gpu=1", "NumTasks": "2", "tres_alloc": "gres/gpu=8"}, 4),
        ({"tres_per_node": "gres/gpu:1", "tres_alloc": "gres/gpu=8"}, 4),
    ],
)
def test_gpus_are_counted_however_they_were_asked_for(columns, gpus):
    request = recorded.entry_with("5", **columns).request
    assert (request.nodes, request.gpus) == (2, gpus)


@pytest.mark.parametrize("exit_code", ["0:125", "253"])
@pytest.mark.parametrize(
    ("word", "state"),
    [("OUT_OF_MEMORY", "out_of_memory"), ("FAILED", "out_of_memory"), ("TIMEOUT", "timeout")],
)
def test_slurms_mark_for_out_of_memory_is_no_signal(exit_code, word, state):
    entry = recorded.entry_with("2", State=word, exit_code=exit_code)
    assert (entry.state, entry.ending[1:]) == (state, (None, None, ""))


def test_a_state_that_is_new_is_never_taken_for_an_end():
    text = recorded.text("26.05", "squeue").replace("COMPLETED", "MIGRATING")
    entries = queue.read(text, recorded.TOKEN, max_tasks=1)
    assert [entry.state for entry in entries if entry.label == "1"] == ["running"]


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        (values.gpus, "gres/gpu", 1),
        (values.gpus, "gpu:a100:2(S:0,1),gpu:v100:1,mps:100", 3),
        (values.gpus, "gpu:1g.5gb:7", 7),
        (values.gpus, "gpu:3090:4", 4),
        (values.gpus, "gpu:(null):3(IDX:0-2)", 3),
        (values.gpus, "cpu=4,gres/gpu=3,gres/gpu:a100=3,gres/gpumem=80G", 3),
        (values.gpus, "gres:shard:4", 0),
        (values.megabytes, "1.50T", 1_572_864),
        (values.count, "2-4", 2),
        (values.count, "2K", 2048),
        (values.limit_s, "Partition_Limit", None),
        (values.limit_s, "365-00:00:00", None),
        (values.ending, "4021", (None, None)),
        (values.ending, "139", (139, 11)),
    ],
)
def test_values(read, text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    ("reason", "code", "words"),
    [
        ("QOSMaxCpuPerUserLimit", "quota", "limit on CPUs that its QOS has for each user"),
        ("AssocGrpGRESRunMinutes", "quota", "GPUs or other generic resources over time"),
        ("MaxJobsPerAccount", "quota", "running jobs that its QOS has for each account"),
        ("QOSMaxWallDurationPerJobLimit", "never_fits", "limit on time that its QOS sets"),
        ("ReqNodeNotAvail, UnavailableNodes:a[1-2],b", "unavailable", "not available: a[1-2],b"),
        ("ReqNodeNotAvail, Reserved for maintenance", "unavailable", "a shorter limit"),
        ("launch failed requeued held", "held", "launch failed"),
        ("SomethingNew", "slurm", "Slurm says “SomethingNew”"),
    ],
)
def test_reason_codes_become_sentences(reason, code, words):
    meaning = codes.meaning(reason)
    assert meaning.code == code
    assert words in meaning.message


def test_the_configuration_tells_of_privacy_and_profiles():
    text = "ClusterName = lab\nPrivateData = accounts,jobs\nProfileInfluxDBDatabase = db\n"
    assert config.read(text)[:4] == ("lab", "", True, "")
    plugin = "AcctGatherProfileType   = acct_gather_profile/influxdb\n"
    assert config.read(plugin + text).profile_database == "db"


@pytest.mark.parametrize(
    ("lines", "routing"),
    [
        ("RoutePlugin = route/default\nTreeWidth = 50\nTopologyParam = (null)", (50, False, False)),
        ("RoutePlugin = route/topology\nTreeWidth = 50", (50, True, False)),
        ("TopologyParam = TopoOptional,routetree\nTreeWidth = 8", (8, True, False)),
        ("TopologyParam = RoutePart", (16, False, True)),
    ],
)
def test_the_configuration_tells_how_messages_are_routed(lines, routing):
    found = config.read(f"ClusterName = lab\n{lines}\n")
    assert (found.tree_width, found.route_tree, found.route_part) == routing


def test_a_scripts_own_options_cannot_enlarge_the_job():
    request = Request(2, 8, 1024, 1)
    options = sbatch.size_options(request, 99)
    assert set(sbatch.arguments(options)) == {
        *("--nodes=2", "--ntasks-per-node=8", "--cpus-per-task=1"),
        *("--mem=1024M", "--gres=gpu:1"),
    }
    assert sbatch.script(["#SBATCH -N 9"], ["true"]) == "#!/bin/bash\n##SBATCH -N 9\ntrue"


@pytest.mark.parametrize(
    ("words", "failure"),
    [
        ("Unable to contact slurm controller (connect failure)", "NEVER_SENT"),
        ("Socket timed out on send/recv operation", "UNSURE"),
        ("Zero Bytes were transmitted or received", "UNSURE"),
        ("Invalid partition name specified", "REFUSED"),
    ],
)
def test_only_a_clear_failure_lets_sbatch_run_again(words, failure):
    assert sbatch.failure(words).name == failure
