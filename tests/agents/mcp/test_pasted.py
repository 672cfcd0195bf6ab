"""Servers as people paste them, and the keys in them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.agents.mcp import pasted
from agentbox.agents.mcp.keys import KeyRemover
from agentbox.agents.mcp.reach import with_named_places
from agentbox.config.mcp import REFERENCE, SERVER_NAME, McpServerSettings
from agentbox.errors import Invalid
from agentbox.identity.secrets import Secrets
from tests.agents.mcp.support import COMMAND, call
from tests.support.long import long

KEY = "k9Xw2Lq7Zt4Vb8Nc1Rd5"
ENTRY = '{"command": "npx", "args": ["-y", "owl"], "env": {"PORT": 80}}'


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"post": ENTRY}}',
        '{"globalShortcut": "", "MCPServers": {"post": ENTRY,},}',
        '{"inputs": [], "servers": {"post": ENTRY}}',
        '{"mcp": {"servers": {"post": ENTRY}}}',
        '"mcpServers": {"post": ENTRY}',
        '"post": ENTRY,',
        '```json\r\n{ // mine\r\n"post": /* http://a */ ENTRY}\r\n```',
        "{“mcpServers”:\xa0{“post”: ENTRY}}",
        '{"mcp": {"post": {"command": ["npx", "-y", "owl"], "environment": {"PORT": "80"}}}}',
        '{"post": {"command": "npx -y owl", "env": {"PORT": "80", "UNSET": null}}}',
        '{"post": {"command": "cmd", "args": ["/c", "npx", "-y", "owl"], "env": {"PORT": "80"}}}',
    ],
)
def test_the_json_of_other_clients_and_of_readmes_gives_the_same_server(text):
    text = text.replace("ENTRY", ENTRY)
    assert pasted.is_json(text)
    assert pasted.from_json(text) == {"post": pasted.from_line("PORT=80 npx -y owl")}


def test_a_url_keeps_its_slashes_and_an_editors_variable_becomes_a_secrets_name():
    entry = {"serverUrl": "https://a.example//mcp,}", "headers": {"K": "${input:my-key} ${env:B}"}}
    assert pasted.from_json(json.dumps({"mcp": entry, "old": entry | {"disabled": True}})) == {
        "mcp": {"url": "https://a.example//mcp,}", "headers": {"K": "${MY_KEY} ${B}"}},
        "old": None,
    }


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["mcpServers", "command", "args", "env", "url"]), inner)
    ),
)


@given(JSON.map(json.dumps) | st.text())
def test_anything_pasted_gives_servers_with_valid_names_or_a_clear_error(text):
    try:
        servers = pasted.from_json(text) if pasted.is_json(text) else {"": pasted.from_line(text)}
    except Invalid:
        return
    assert all(SERVER_NAME.fullmatch(pasted.name_for(fields)) for fields in servers.values())


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem /srv", "filesystem"),
        ("npx @playwright/mcp@latest", "playwright"),
        ("uvx --python 3.12 mcp-server-time==1.0", "time"),
        ("node /opt/weather/build/index.js", "weather"),
        ("npx mcp-remote https://mcp.linear.app/sse", "linear"),
        ("http://127.0.0.1:3001/mcp", "local"),
    ],
)
def test_a_server_is_named_after_its_package_or_host(line, name):
    assert pasted.name_for(pasted.from_line(line)) == name


def cleaned(stored=None, **fields):
    remover = KeyRemover("post", (stored or {}).get)
    return remover.clean(McpServerSettings(**fields)), remover.taken


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ("x",), "env": {"PGPASSWORD": "swordfish"}},
        {"command": ("x",), "env": {"ANYTHING": KEY}},
        {"command": ("x",), "env": {"DATABASE_URL": "postgresql://me:swordfish@db/main"}},
        {"command": ("x",), "env": {"HEADERS": '{"Authorization": "Bearer swordfish"}'}},
        {"command": ("x",), "env": {"CONNECTION": "Server=db;User=me;Password=swordfish"}},
        {"command": ("x", "--api-key", "swordfish")},
        {"command": ("x", "--password=swordfish")},
        {"command": ("x", "-e", "TOKEN=swordfish")},
        {"command": ("x", "--header", "Authorization: Bearer swordfish")},
        {"command": ("x", "--config", '{"apiKey":"swordfish"}')},
        {"command": ("x", "redis://:swordfish@localhost")},
        {"command": ("x", KEY)},
        {"command": ("x",), "env": {"AWS_SECRET_ACCESS_KEY": "/swordfish/bPxRfi"}},
        {"url": "https://a.example/mcp?profile=me&apiKey=swordfish"},
        {"url": f"https://a.example/s/{KEY}/mcp"},
        {"url": "https://a.example", "headers": {"Authorization": "Bearer swordfish"}},
        {"url": "https://a.example", "headers": {"X-Api-Key": "swordfish"}},
    ],
)
def test_a_key_is_taken_out_wherever_it_stands_and_can_be_put_back(fields):
    settings, taken = cleaned(**fields)
    assert "swordfish" not in repr(settings) and KEY not in repr(settings)
    restored = REFERENCE.sub(lambda found: taken[found["name"]], repr(settings))
    assert restored == repr(McpServerSettings(**fields))


def test_what_is_no_key_stays_and_no_other_secret_is_overwritten():
    env = {
        "JIRA_URL": "https://acme.example/wiki",
        "USER": "ada@example.org",
        "USE_AUTH": "true",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/ada/key.json",
        "TENANT_ID": "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed",
        "TOKEN": "${MINE}",
    }
    fields = {"command": ("npx", "-y", "@a/context7-mcp@1.0", "--max-tokens", "4000"), "env": env}
    assert cleaned(**fields) == (McpServerSettings(**fields), {})
    keys = {"KEY": "new", "TOKEN": "<YOUR_TOKEN>"}
    settings, taken = cleaned({"MCP_POST_KEY": "old"}, command=("x",), env=keys)
    assert settings.env == {"KEY": "${MCP_POST_KEY_2}", "TOKEN": "${MCP_POST_TOKEN}"}
    assert taken == {"MCP_POST_KEY_2": "new"}


def test_a_command_opens_its_scripts_project_its_folders_and_its_hosts(tmp_path):
    for name in ("project/package.json", "project/build/index.js", "notes/a", "key.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    command = ("node", f"{tmp_path}/project/build/index.js", f"--root={tmp_path}/notes", "/absent")
    env = {
        "A": f"{tmp_path}/key.json",
        "B": "postgres://me:${PW}@localhost/a",
        "C": "https://b.org",
    }
    opened = with_named_places(McpServerSettings(command, env=env | {"PREFIX": "/"}))
    assert opened.read_paths == (f"{tmp_path}/project", f"{tmp_path}/key.json")
    assert opened.write_paths == (f"{tmp_path}/notes",)
    assert opened.network == ("localhost:5432", "b.org")


@long
def test_the_command_adds_a_saved_file_lists_its_tools_and_changes_one_server(box, tmp_path):
    entry = {"command": COMMAND[0], "args": COMMAND[1:], "env": {"POST_KEY": KEY}}
    text = json.dumps({"mcpServers": {"Owl Post": entry}}, indent=2).replace("\n", "\r\n")
    (file := tmp_path / "my servers.json").write_text(text, encoding="utf-16")
    shown = box.cli("agent", "set", "assistant", "--mcp", file)
    assert "owl-post__send" in shown and "MCP_OWL_POST_KEY" in shown
    assert KEY not in shown + box.home.config.read_text()

    Secrets(box.home).set("SECOND", "two")
    box.cli("agent", "set", "assistant", "--mcp", "owl-post", "--env", "second")
    lengths = "[len(os.environ[name]) for name in ('POST_KEY', 'SECOND')]"
    assert call(box, "run", lengths, "owl-post").text == f"[{len(KEY)}, 3]"
    box.cli("agent", "set", "assistant", "--mcp", "-", stdin=text.replace(KEY, KEY[::-1]))
    assert Secrets(box.home).get("MCP_OWL_POST_KEY") == KEY[::-1]

    assert "another command" in box.cli(
        "agent", "set", "assistant", "--mcp", "owl-post", "--model", "a", fails=True
    )
    box.cli("agent", "mcp", "check", "assistant", "owl-post")
    box.cli("agent", "mcp", "remove", "assistant", "owl-post")
    assert box.cli_json("agent", "mcp", "list", "assistant") == []
