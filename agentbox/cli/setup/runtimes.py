"""What `agentbox setup` puts into a project, in each runtime's own formats."""

import json
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from agentbox.api.harness_tools import TOOLS, description, input_schema
from agentbox.cli.work.project import Edit
from agentbox.home import HOME_VARIABLE

SKILL = "accountable-work"
WORK_TOOLS = [name for name in TOOLS if name.startswith("work_")]
REFUSAL = "The agentbox command acts as the operator. Use the work_ tools."
# -P, since the project may hold a folder named agentbox.
_ARGUMENTS = ["-P", "-m", "agentbox"]
_LAUNCHERS = ("agentbox", "uvx agentbox", "uv run agentbox", "python -m agentbox")

_PI_EXTENSION = """\
// Written by `agentbox setup`. `agentbox setup --runtime pi --undo` removes it.
import {{ execFile }} from "node:child_process";

const box = {settings};
const operatorCommand =
  /(^|[;&|(`\\n]|\\buvx|\\buv run|\\s-m)\\s*(\\w+=\\S*\\s+)*(\\S*\\/)?agentbox(\\s|$)/;

function agentbox(words, input = "", signal) {{
  return new Promise((resolve, reject) => {{
    const options = {{ env: {{ ...process.env, ...box.env }}, signal }};
    const done = (error, out, complaint) =>
      error ? reject(new Error(complaint || error.message)) : resolve(out.trim());
    const child = execFile(box.python, [...box.arguments, ...words], options, done);
    child.stdin.on("error", () => {{}}).end(input);
  }});
}}

export default function (pi) {{
  for (const tool of box.tools) {{
    pi.registerTool({{
      ...tool,
      label: tool.name,
      async execute(_id, given, signal) {{
        const words = ["tool", tool.name, "-", "--agent", box.agent];
        const text = await agentbox(words, JSON.stringify(given), signal);
        return {{ content: [{{ type: "text", text }}], details: {{}} }};
      }},
    }});
  }}
  pi.on("before_agent_start", async () => {{
    const content = await agentbox(["task", "cue", "--as", box.agent]).catch(() => "");
    if (content) return {{ message: {{ customType: "agentbox", content, display: true }} }};
  }});
  pi.on("tool_call", async ({{ toolName, input }}) => {{
    const target = String(input.command ?? input.path ?? "");
    if ((toolName === "bash" && operatorCommand.test(target)) || target.includes(box.home + "/")) {{
      return {{ block: true, reason: box.refusal }};
    }}
  }});
}}
"""


class Plan(NamedTuple):
    edits: list[Edit]
    files: dict[str, str]
    advice: str


def _skill() -> str:
    package = Path(__file__).parents[2]
    folder = package / "skills" if (package / "skills").is_dir() else package.parent / "skills"
    return (folder / SKILL / "SKILL.md").read_text(encoding="utf-8")


def _server(home: Path, agent: str) -> dict[str, object]:
    arguments = [*_ARGUMENTS, "mcp", "--agent", agent]
    return {"command": sys.executable, "args": arguments, "env": {HOME_VARIABLE: str(home)}}


def _hook(file: str, home: Path, agent: str) -> Edit:
    """It offers the View in a line, and leases nothing. Exit code 2 would block the prompt."""
    words = ["env", f"{HOME_VARIABLE}={home}", sys.executable, *_ARGUMENTS]
    command = shlex.join([*words, "task", "cue", "--as", agent]) + " || true"
    entry = {"hooks": [{"type": "command", "command": command, "timeout": 10}]}
    return Edit(file, ("hooks", "UserPromptSubmit"), entry, append=True)


def _claude_code(home: Path, agent: str) -> Plan:
    file = ".claude/settings.local.json"
    denied = [f"Bash({words} *)" for words in (*_LAUNCHERS[:3], "*/agentbox", "* -m agentbox")]
    denied += [f"Read(/{home}/**)", f"Edit(/{home}/**)"]
    allowed = (f"mcp__agentbox__{tool}" for tool in WORK_TOOLS)
    edits = [
        Edit(".mcp.json", ("mcpServers", "agentbox"), _server(home, agent)),
        Edit(file, ("enabledMcpjsonServers",), "agentbox", append=True),
        _hook(file, home, agent),
        *(Edit(file, ("permissions", "allow"), rule, append=True) for rule in allowed),
        *(Edit(file, ("permissions", "deny"), rule, append=True) for rule in denied),
    ]
    return Plan(edits, {f".claude/skills/{SKILL}/SKILL.md": _skill()}, "Start `claude` there.")


def _codex(home: Path, agent: str) -> Plan:
    script = str(Path(sys.executable).with_name("agentbox"))
    starts = [*map(str.split, _LAUNCHERS), ["python3", "-m", "agentbox"], [script]]
    rules = "".join(
        f"prefix_rule(pattern = {json.dumps(words, ensure_ascii=False)}, "
        f'decision = "forbidden", justification = "{REFUSAL}")\n'
        for words in starts
    )
    allowed = {"tools": {tool: {"approval_mode": "approve"} for tool in WORK_TOOLS}}
    edits = [
        Edit(".codex/config.toml", ("mcp_servers", "agentbox"), _server(home, agent) | allowed),
        _hook(".codex/hooks.json", home, agent),
    ]
    files = {".codex/rules/agentbox.rules": rules, f".agents/skills/{SKILL}/SKILL.md": _skill()}
    return Plan(
        edits, files, "Start `codex` there, trust the project, and allow the hook in /hooks."
    )


def _pi(home: Path, agent: str) -> Plan:
    """pi has no MCP client, so an extension gives it the tools."""
    tools = [
        {"name": n, "description": description(TOOLS[n]), "parameters": input_schema(TOOLS[n])}
        for n in WORK_TOOLS
    ]
    settings = {
        "python": sys.executable,
        "arguments": _ARGUMENTS,
        "env": {HOME_VARIABLE: str(home)},
        "home": str(home),
        "agent": agent,
        "refusal": REFUSAL,
        "tools": tools,
    }
    files = {
        ".pi/extensions/agentbox.ts": _PI_EXTENSION.format(settings=json.dumps(settings, indent=2)),
        f".pi/skills/{SKILL}/SKILL.md": _skill(),
    }
    return Plan([], files, "Start `pi` there.")


PLANS = {"claude-code": _claude_code, "codex": _codex, "pi": _pi}
