"""The actions of Agents, Keys and the first run."""

from agentbox.api.agent_additions import UploadSkills
from agentbox.api.agent_setup import GetAgent
from agentbox.api.agent_skills import ListAgentSkills, SkillFile
from agentbox.api.agents import AddAgent, ChangeAgent, ListAgents
from agentbox.api.mcp_servers import ListMcpServers, SetMcpServer
from agentbox.api.memory import ListRemembered, StoreMemory
from agentbox.api.secrets import ListSecrets, SetSecret
from agentbox.api.triggers import AddTrigger, GetTrigger, ListTriggers
from tests.agents.test_additions import skill_text, zipped
from tests.agents.test_setup import KEY
from tests.console.actions.steps import Action, File, InRow


def an_agent(scene, name):
    scene.box.call(AddAgent(name))


def agents(box):
    return box.call(ListAgents())


def having(setting):
    def count(box):
        return sum(bool(box.call(GetAgent(one.name)).settings[setting]) for one in agents(box))

    return count


def no_model(scene, _):
    scene.box.call(ChangeAgent("assistant", {"endpoint": None, "model": None}))
    return scene.fixture("provider").url


def a_server(scene, name):
    scene.box.call(SetMcpServer("assistant", name, ("true",), check=False))


def servers(box):
    return len(box.call(ListMcpServers("assistant")))


def a_skill(scene, name):
    scene.box.call(UploadSkills([SkillFile("SKILL.md", skill_text(name))]))


def packed_skill(name):
    return zipped({f"{name}/SKILL.md": skill_text(name)})


def a_trigger(scene, name):
    scene.box.call(AddTrigger("assistant", name, every="2h", plain=True))


def triggers(box):
    return box.call(ListTriggers())


def runs(box):
    found = [box.call(GetTrigger(one.id)) for one in triggers(box)]
    return sum(bool(one.last_run) + len(one.earlier_runs) for one in found)


def a_memory(scene, name):
    scene.box.call(StoreMemory(name, "Oslo"), scene.box.agent())


def memories(box):
    return [one.value for one in box.call(ListRemembered()).results]


TOOLS, SKILLS, TRIGGERS, MEMORIES = (
    f"agents/assistant/{tab}" for tab in ("tools", "skills", "triggers", "memories")
)
REMOVE = [InRow("Remove"), "Remove"]
DELETE = [InRow("Delete"), "Delete"]
ACTIONS = {
    "attach a model": Action(
        "welcome?provider=other",
        [{"Address": "$id", "API key": KEY, "Model": "old"}, "Test and use"],
        having("model"),
        no_model,
    ),
    "add an agent": Action(
        "agents", ["Add an agent", {"Name": "$name"}, "Add"], lambda box: len(agents(box))
    ),
    "remove an agent": Action(
        "agents/$name", ["Remove $name", "Remove"], lambda box: -len(agents(box)), an_agent
    ),
    "pause an agent": Action(
        "agents/$name", ["Pause"], lambda box: sum(one.paused for one in agents(box)), an_agent
    ),
    "save settings": Action(
        "agents/$name", [{"Instructions": "Be brief"}, "Save"], having("instructions"), an_agent
    ),
    "save a budget": Action(
        "agents/$name/usage", [{"In all": "2"}, "Save"], having("daily_budget_usd"), an_agent
    ),
    "add a server": Action(
        TOOLS,
        ["Add a server", {"Settings": '"$name": {"command": "true"}'}, "Add and test"],
        servers,
    ),
    "remove a server": Action(TOOLS, REMOVE, lambda box: -servers(box), a_server),
    "add a skill": Action(
        SKILLS,
        ["Add skills", {"File": File("$name.zip", packed_skill)}, "Add"],
        lambda box: len(box.call(ListAgentSkills())),
    ),
    "remove a skill": Action(
        SKILLS, REMOVE, lambda box: -len(box.call(ListAgentSkills())), a_skill
    ),
    "add a trigger": Action(
        TRIGGERS,
        ["Add a trigger", {"What assistant is to do": "$name", "Every": "2h"}, "Add"],
        lambda box: len(triggers(box)),
    ),
    "run a trigger": Action(TRIGGERS, [InRow("Run now")], runs, a_trigger, is_new_each_time=True),
    "pause a trigger": Action(
        TRIGGERS,
        [InRow("Pause")],
        lambda box: sum(one.state == "paused" for one in triggers(box)),
        a_trigger,
    ),
    "remove a trigger": Action(TRIGGERS, REMOVE, lambda box: -len(triggers(box)), a_trigger),
    "correct a memory": Action(
        MEMORIES,
        [InRow("Open"), {"What it remembers": "Bergen"}, "Save"],
        lambda box: memories(box).count("Bergen"),
        a_memory,
    ),
    "delete a memory": Action(MEMORIES, DELETE, lambda box: -len(memories(box)), a_memory),
    "store a key": Action(
        "keys",
        ["Add a key", {"Name": "$name", "Key": KEY}, "Store"],
        lambda box: len(box.call(ListSecrets())),
    ),
    "delete a key": Action(
        "keys",
        DELETE,
        lambda box: -len(box.call(ListSecrets())),
        lambda scene, name: scene.box.call(SetSecret(name, KEY)),
    ),
}
