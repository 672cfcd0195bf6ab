"""The processes that parse RDF and answer SPARQL. A parser's flaw is played by a job of ours."""

import gc

import pytest

from agentbox.api.knowledge import AddConcept, QueryGraph
from agentbox.core.offload.worker import Offload
from agentbox.errors import AgentboxError
from agentbox.pod.rdf.syntax import costly
from agentbox.sandbox.launcher import Sandbox
from tests.harness.support import with_sandbox
from tests.pod.support import N_TRIPLES, SPARQL, Pod


class Job:
    """Runs source code in a worker, which cannot import the tests. It promises bytes."""

    def __init__(self, source):
        self.source, self.__annotations__ = source, {"return": bytes}

    def __call__(self):
        costly()

    def __reduce__(self):
        return eval, (f"lambda: {self.source}",)


@pytest.fixture
def new_workers():
    """Gives the workers that have been made since the test began."""
    earlier = [each for each in gc.get_objects() if type(each) is Offload]
    return lambda: [w for w in gc.get_objects() if type(w) is Offload and w not in earlier]


def test_no_worker_can_read_the_home(new_workers, start_box):
    box = with_sandbox(start_box())
    key = str(box.home.keys / "operator.nsec")
    reading = Job(f"__import__('subprocess').run(['/bin/cat', {key!r}], stdout=-1).stdout + b'.'")

    answers = [box.inside(worker.run(reading)) for worker in new_workers()]

    assert len(answers) >= 3 and set(answers) == {b"."}


def test_a_workers_answer_runs_no_code_in_the_box(new_workers, start_box, tmp_path):
    box, mark = start_box(), tmp_path / "mark"
    call = f"(__import__('os').mkdir, ({str(mark)!r},))"
    answering = Job(f"type('Answer', (), {{'__reduce__': lambda _: {call}}})()")
    worker = new_workers()[0]

    for job in (answering, Job("['not', 'bytes']")):
        with pytest.raises(AgentboxError):
            box.inside(worker.run(job))

    assert not mark.exists()
    assert box.inside(worker.run(Job("b'sound'"))) == b"sound"


@pytest.mark.parametrize("sandbox", ["landlock", "bubblewrap", "none", "absent"])
def test_rdf_and_sparql_work_in_each_sandbox_and_without_one(start_box, monkeypatch, sandbox):
    async def fails(*_):
        return "it is not here"

    if sandbox == "absent":
        monkeypatch.setattr(Sandbox, "_try", fails)
    pod = Pod(start_box(f'[harness]\nsandbox = "{sandbox.replace("absent", "auto")}"'))
    pod.store("/doc", "<#s> <urn:p> 1, 2 .")
    pod.store("/page", '<p about="urn:s" property="urn:p">text</p>', "text/html")
    pod.box.call(AddConcept("Milk"))

    assert pod.patch("/doc", "DELETE WHERE { ?s ?p 1 }", SPARQL).status_code == 204
    assert (len(pod.graph("/doc")), len(pod.graph("/page", N_TRIPLES))) == (1, 1)
    rows = pod.box.call(QueryGraph("SELECT ?name { ?it skos:prefLabel ?name }")).rows
    assert rows == [{"name": "Milk"}]
