"""An agent's conversations are in an external pod whose server fails."""

import pytest

from agentbox.api.agents import Chat, ListRuns, PauseAgent, ResumeAgent
from agentbox.api.jobs import ListJobs
from tests.contract.support import AGENT, config, start_tenant, when_healthy
from tests.support.box import eventually
from tests.support.http_server import serving
from tests.support.phone import Phone


@pytest.mark.parametrize("status", [400, 409, 422])
def test_a_pod_that_refuses_a_read_gives_one_error_that_names_it(start_box, status):
    with serving(lambda _: (status, b"no such thing")) as server:
        server.RequestHandlerClass.do_HEAD = server.RequestHandlerClass.do_GET
        box = start_box(config(pods="external", solid_url=server.url) + AGENT)
        answers = [box.call(Chat("assistant", "hello")).text, Phone(box).ask("hello")]
        box.stop()
    for answer in answers:
        assert f"The external pod at {server.url}/ refused GET /sessions/assistant/" in answer
        assert f"HTTP {status}: no such thing" in answer
    assert sum("/sessions/" in request.path for request in server.requests) == len(answers)


def test_pausing_an_agent_answers_while_its_message_waits_for_the_pod(start_box):
    back_end = start_box()
    box = start_tenant(start_box, back_end, ["pods"])
    box.home.config.write_text(box.home.config.read_text() + AGENT)
    phone = Phone(when_healthy(box.restart()))
    back_end.stop()
    message = phone.send("say hello")
    eventually(lambda: any(job.attempts for job in box.call(ListJobs())))

    assert box.call(PauseAgent("assistant")).paused
    assert box.call(ListRuns()).count == 1

    back_end.start()
    assert "is paused" in phone.answer_to(message)
    box.call(ResumeAgent("assistant"))
    assert phone.ask("/retry").endswith("heard hello")
