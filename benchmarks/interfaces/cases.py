"""For each feature, what fills a box and then gives the calls to time."""

import json
from functools import partial

from agentbox.api import (
    access,
    added_tools,
    agent_skills,
    agents,
    apps,
    attention,
    conversations,
    disk,
    harness,
    jobs,
    knowledge,
    memory,
    notices,
    pod,
    pod_browser,
    pod_tools,
    relay,
    settings,
    triggers,
    usage,
    web,
    work,
    work_board,
)
from agentbox.api.files import upload_target
from agentbox.client import Client
from benchmarks.common import notes, store_notes
from benchmarks.interfaces.ways import Case
from tests.agents.mcp.support import add as add_server
from tests.agents.skills.support import add_skill

AGENT = "assistant"


def chat(s):
    def completion():
        messages = [{"role": "user", "content": s.text()}]
        return json.dumps({"model": AGENT, "messages": messages}).encode()

    for _ in range(s.many // 2):
        s.operator(agents.Chat(AGENT, s.texts.of(200)))
    yield s.of_operator(
        "a short turn",
        lambda: agents.Chat(AGENT, s.texts.of(200)),
        lambda o: ("chat", AGENT, o.text),
    )
    yield s.of_operator(
        "read history", lambda: conversations.ReadConversation(AGENT), "history show"
    )
    yield s.of_operator(
        "list history", lambda: conversations.ListConversations(AGENT), "history list"
    )
    yield s.of_operator(
        "search history",
        lambda: conversations.SearchMessages(AGENT, s.texts.query()),
        lambda o: ("history", "search", o.query),
    )
    yield s.of_operator("usage", usage.ListUsage, "usage")
    yield s.of_operator("usage by turn", lambda: usage.ListUsage(by_turn=True), "usage --by-turn")
    yield s.of_operator("lately", attention.ListHappenings, "lately")
    yield s.of_operator(
        "send a text", lambda: agents.Chat(AGENT, s.text()), lambda o: ("chat", AGENT, o.text)
    )
    token = s.operator(access.CreateToken(AGENT, chat=True)).token
    post = partial(s.http, "POST", "/v1/chat/completions", token=token)
    yield Case("the same, as OpenAI's", completion, {"HTTP": post})


def files(s):
    def new_file():
        (path := s.folder / "data.bin").write_bytes(s.texts.random.randbytes(100_000 * s.times))
        return path

    def by_python(path):
        s.operator(agents.Chat(AGENT, "Keep it.", [s.operator.upload(AGENT, path).id]))

    def by_command(path):
        s.box.cli("chat", AGENT, "Keep it.", "--attach", path)

    def upload(path):
        s.http("POST", upload_target(AGENT, path.name), path.read_bytes(), "a/b")

    yield Case("attach 100 kB", new_file, {"Python": by_python, "command": by_command})
    yield Case("upload it", new_file, {"Python": partial(s.operator.upload, AGENT), "HTTP": upload})


def trigger(s):
    def new():
        return triggers.AddTrigger(AGENT, s.texts.of(200), cron="30 7 29 2 *")

    s.fill(s.operator, new)
    yield s.of_operator("add", new, lambda o: ("trigger", "add", AGENT, o.text, "--cron", o.cron))
    yield s.of_operator("list", triggers.ListTriggers, "trigger list")
    yield s.of_agent("remind", lambda: triggers.Remind("tomorrow 9am", s.text(20_000)))
    yield s.of_agent("an agent's list", triggers.ListOwnTriggers)
    yield s.of_operator("jobs", jobs.ListJobs, "job list")


def notify(s):
    s.fill(s.operator, lambda: notices.Notify(s.texts.of(200)), min(s.many, 500))
    yield s.of_operator("send", lambda: notices.Notify(s.text(2000)), lambda o: ("notify", o.text))
    yield s.of_agent("from an agent", lambda: notices.Notify(s.text(2000)))
    yield s.of_operator("list", notices.ListNotices, "notices")


def recall(s):
    s.fill(s.agent, lambda: memory.StoreMemory(s.texts.name(), s.texts.of(300)))
    yield s.of_agent("search", lambda: memory.Recall(s.texts.query()))
    yield s.of_operator(
        "the operator's search",
        lambda: memory.SearchRemembered(s.texts.query()),
        lambda o: ("memory", "search", o.query),
    )
    yield s.of_operator("list", memory.ListRemembered, "memory ls")
    yield s.of_agent("store a text", lambda: memory.StoreMemory(s.texts.name(), s.text()))


def pages(s):
    yield s.of_agent("fetch 10 kB", lambda: web.WebFetch(f"{s.site.url}/page/{s.texts.name()}"))
    yield s.of_agent("search", lambda: web.WebSearch(s.texts.query()))


def added(s):
    add_server(s.box, str(min(s.many, 900)))
    for _ in range(min(s.many, 200)):
        add_skill(s.box, name := s.texts.name(), json.dumps(s.texts.of(200)), s.text(20_000))
    yield s.of_agent("find a tool", lambda: added_tools.SearchTools(s.texts.query()), "tool_search")
    yield s.of_agent(
        "call an MCP tool",
        lambda: added_tools.CallMcpTool("post__echo", {"text": s.text()}),
        "tool_call",
    )
    yield s.of_agent("read a skill", lambda: agent_skills.ReadAgentSkill(name), "skill_read")
    yield s.of_operator("list skills", agent_skills.ListAgentSkills, "skill list")
    yield s.of_operator(
        "a short turn",
        lambda: agents.Chat(AGENT, s.texts.of(200)),
        lambda o: ("chat", AGENT, o.text),
    )


def tasks(s):
    def new():
        return work.PostTask(s.texts.query(), s.texts.of(500))

    *_, last = s.fill(s.operator, new)
    yield s.of_operator("post", new, lambda o: ("task", "post", o.title))
    yield s.of_operator("list", work.ListTasks, "task list")
    yield s.of_operator("show", lambda: work.GetTask(last.id), f"task show {last.id}")
    yield s.of_operator(
        "search",
        lambda: work_board.SearchTasks(s.texts.query()),
        lambda o: ("task", "search", o.query),
    )
    yield s.of_operator("stalled", work_board.ListStalled, "task stalled")
    yield s.of_operator("now", attention.GetAttention, "now")


def own_pod(s):
    def send(method, body=b""):
        with s.operator.request(method, target, body, {"Content-Type": "text/plain"}) as answer:
            answer.read()

    target = f"/pods/{s.box.operator.pubkey}/shared/text"
    s.operator(pod.CreateMandate(s.box.agent().pubkey, "/shared/"))
    s.fill(s.agent, lambda: pod_tools.PodWrite(f"/shared/{s.texts.name()}", s.texts.of(300)))
    put = {
        "Python": lambda text: send("PUT", text.encode()),
        "HTTP": lambda text: s.http("PUT", target, text.encode(), "text/plain"),
        "command": lambda text: s.box.cli("pod", "put", "/shared/text", stdin=text),
    }
    get = {
        "Python": lambda _: send("GET"),
        "HTTP": lambda _: s.http("GET", target),
        "command": lambda _: s.box.cli("pod", "get", "/shared/text"),
    }
    yield Case("put a text", s.text, put)
    yield Case("get it", str, get)
    yield s.of_agent("pod_write", lambda: pod_tools.PodWrite("/shared/text", s.text()))
    yield s.of_agent("pod_read", lambda: pod_tools.PodRead("/shared/text"))
    yield s.of_agent("pod_list", lambda: pod_tools.PodList("/shared/"))
    yield s.of_operator("ls", lambda: pod.ListContainer("/shared/"), "pod ls /shared/")
    yield s.of_operator(
        "find", lambda: pod_browser.SearchContainer("/shared/", "class"), "pod find /shared/ class"
    )


def peer_pod(s):
    def write(path, text):
        return pod_tools.PodWrite(path, text, owner="away")

    for key in (s.box.operator, s.box.agent()):
        s.peer.call(pod.CreateMandate(key.pubkey, "/shared/"))
    with Client(s.peer.url, s.peer.operator) as owner:
        s.fill(owner, lambda: pod_tools.PodWrite(f"/shared/{s.texts.name()}", s.texts.of(300)))
    yield s.of_agent("write a text", lambda: write("/shared/text", s.text()))
    yield s.of_agent("read it", lambda: pod_tools.PodRead("/shared/text", owner="away"))
    yield s.of_operator(
        "ls",
        lambda: pod.ListContainer("/shared/", s.peer.operator.pubkey),
        "pod ls /shared/ --owner away",
    )


def solid_apps(s):
    def new():
        return apps.AddScript(s.texts.name(), apps.Reach((apps.Place("/"),)))

    s.fill(s.operator, new, s.many // 10)
    yield s.of_operator("add a script", new, lambda o: ("app", "add", o.name, "--read", "/"))
    yield s.of_operator("list", apps.ListApps, "app list")


def cells(s):
    yield s.of_agent("print a text", lambda: harness.KernelExec(f"print({s.text(50_000)!r})"))


def graph(s):
    def new():
        return knowledge.AddConcept(s.texts.name(), s.texts.of(100))

    s.fill(s.agent, new)
    sparql = f"SELECT * {{ ?s ?p ?o }} LIMIT {10 * s.times}"
    yield s.of_agent("add", new)
    yield s.of_agent("query 10 rows", lambda: knowledge.QueryGraph(sparql))


def events(s):
    store_notes(s.box, s.many)
    wanted = {"kinds": [1], "limit": s.many}
    ways = {
        "Python": lambda lines: s.operator(relay.ImportEvents(lines)),
        "command": lambda lines: s.box.cli("relay", "import", stdin=lines),
    }
    yield Case("import 20 events", lambda: notes(s.many), ways)
    yield s.of_operator(
        "query 20 events",
        lambda: relay.QueryEvents(wanted),
        lambda _: ("relay", "query", json.dumps(wanted)),
    )


def upkeep(s):
    yield s.of_operator("apply settings", settings.ApplySettings, "config apply")
    yield s.of_operator("disk", disk.GetDiskUse, "disk")
    yield s.of_operator("prune, dry", lambda: disk.Prune(dry_run=True), "prune --dry-run")


FEATURES = {
    "chat": chat,
    "files": files,
    "triggers": trigger,
    "notify": notify,
    "recall": recall,
    "web": pages,
    "added": added,
    "tasks": tasks,
    "pod": own_pod,
    "peer": peer_pod,
    "apps": solid_apps,
    "cells": cells,
    "graph": graph,
    "relay": events,
    "box": upkeep,
}
