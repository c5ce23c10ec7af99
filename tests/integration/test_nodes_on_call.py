"""A notice's life with several nodes, on a real PostgreSQL."""

from tests.integration.test_nodes_timelines import nodes  # noqa: F401
from tests.recovery.channel import Channel
from watchd.engine import controls
from watchd.notify.errors import UndeliveredError


def test_one_node_reminds_and_any_node_takes_the_acknowledgement(nodes):  # noqa: F811
    cluster = nodes("remind: 20s")
    for node in cluster:
        node.send("end", node.name, status="error")
    cluster.wait(25)
    for node in cluster:
        cluster[0].do(controls.acknowledge, node.view(node.name)["incident"]["id"], "oncall")
    cluster.wait(45)
    assert sorted(notice["run"] for notice in cluster[0].notices("incident.reminder")) == ["a", "b", "c"]


def test_the_node_that_takes_over_keeps_to_retry_after_and_sends_only_what_is_true(nodes):  # noqa: F811
    cluster = nodes()
    for run in ("answered", "asking"):
        cluster[0].send("wait", run, dependency="input")
    cluster.wait(1)
    (sender,) = [node for node in cluster if node.engine.cluster.sees_to("ops")]
    (channel := Channel(sender)).failure = UndeliveredError("HTTP 429", retry_after=60)
    channel.serve()
    others = [Channel(node) for node in cluster if node is not sender]
    others[0].t.send("resume", "answered")
    cluster.wait(59, without=[sender])
    assert [each.types() for each in others] == [[], []]
    cluster.wait(1, without=[sender])
    assert sorted(kind for each in others for kind in each.types()) == ["incident.resolved", "run.waiting"]
