from agentbox.api.agents import AddAgent, Chat
from agentbox.config.agents import AgentSettings
from tests.agents.models.support import chat_stream
from tests.support.http_server import serving


def test_turns_that_follow_one_another_share_one_connection_to_the_model(box):
    status, events, headers = chat_stream("At six.")
    reply = status, events + b"data: [DONE]\n\n", headers
    with serving(lambda _: reply, protocol="HTTP/1.1") as model:
        settings = AgentSettings(endpoint=f"{model.url}/v1", model="scripted", context_tokens=9000)
        box.call(AddAgent("tides", settings))
        assert [box.call(Chat("tides", "When?")).text for _ in range(3)] == ["At six."] * 3
    assert (len(model.requests), len(model.peers)) == (3, 1)
