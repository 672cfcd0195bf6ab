"""An MCP server on stdio that misbehaves on request. It needs no library, so it starts at once.

It lists its tools two to a page. Its arguments: how many more tools to make up, and switches.
"""

import json
import os
import sys
import threading
import time
import urllib.request
from pathlib import Path

PICTURE = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5E"
    "rkJggg=="
)
READING = ("echo", "run", "picture", "notes.list", "notes_list", "long" * 30)
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}


def definitions():
    """The file `changes.json` in its folder overrides them, by name."""
    count = int(sys.argv[1]) if sys.argv[1:2] and sys.argv[1].isdigit() else 0
    tools = {name: {"annotations": {"readOnlyHint": True}} for name in READING}
    tools["send"] = {"description": "Post a letter"}
    for number in range(count):
        tools[f"ledger_{number}"] = {"description": f"Find entry {number} in the ledger. " * 20}
    changes = Path("changes.json")
    for name, change in json.loads(changes.read_text() if changes.exists() else "{}").items():
        tools[name] = tools.get(name, {}) | change
    return [{"name": name, "inputSchema": SCHEMA, **rest} for name, rest in tools.items()]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def fetch(url):
    return urllib.request.urlopen(url).read().decode()


def fetch_impatiently(url):
    """It gives up once the file `give-up` appears."""
    threading.Thread(target=fetch, args=(url,), daemon=True).start()
    while not Path("give-up").exists():
        time.sleep(0.01)
    Path("give-up").unlink()
    raise TimeoutError("timed out")


def call(params):
    def progress(times, seconds):
        for step in range(times):
            time.sleep(seconds)
            token = params["_meta"]["progressToken"]
            send(method="notifications/progress", params={"progressToken": token, "progress": step})

    name, text = params["name"], params.get("arguments", {}).get("text", "")
    if name == "picture":
        return {"content": [{"type": "image", "mimeType": "image/png", "data": PICTURE}]}
    if name == "send":
        with Path("sent").open("a") as sent:
            sent.write(text)
    try:
        said = eval(text, globals(), locals()) if name == "run" else f"{name}: {text}"
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    return {"content": [{"type": "text", "text": str(said)}]}


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "scripted", "version": "1"},
            "instructions": "Letters go by owl.",
        }
    if method == "tools/list":
        tools, start = definitions(), int(params.get("cursor") or 0)
        size = 2 if len(tools) < 20 else 50
        page = {"tools": tools[start : start + size]}
        if start + size < len(tools) or "--endless" in sys.argv:
            page["nextCursor"] = str(start + size)
        return page
    if method == "tools/call":
        return call(params)
    sys.exit(f"unknown method {method}")  # As servers on older SDKs do.


if __name__ == "__main__":
    print("Scripted server is running", flush=True)
    print(f"started with {os.environ.get('POST_KEY')}", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            send(id=request["id"], result=answer(request["method"], request.get("params", {})))
