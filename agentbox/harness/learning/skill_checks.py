"""The checks of a skill that need no kernel. The scan is for hygiene: safety is the sandbox's."""

import ast
import builtins
from collections.abc import Iterator
from typing import NamedTuple

from agentbox.api.harness_learning import StoreSkill
from agentbox.errors import Unprocessable

MAX_BODY_LINES = 80
# fmt: off
BANNED = (
    "subprocess", "socket", "ctypes", "cffi", "multiprocessing", "importlib", "requests", "urllib",
    "httpx", "aiohttp", "os.system", "os.fork", "sys.modules", "eval", "exec", "compile",
    "getattr", "__import__",
)
# fmt: on


class Rejected(Unprocessable):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason


class Checks(NamedTuple):
    signature: str
    docstring: str
    assertions: list[str]
    """Each as a cell that fails unless it holds."""
    calls: list[str]
    """Each example's call of the skill."""


def examine(skill: StoreSkill) -> Checks:
    if len(skill.body_python.strip().splitlines()) > MAX_BODY_LINES:
        raise _refusal(f"the body has over {MAX_BODY_LINES} lines. Split it into smaller skills")
    body = _parse(skill.body_python, "the body")
    if banned := sorted({name for name in _names(body) if _is_banned(name)}):
        raise _refusal(f"a skill may not use {', '.join(banned)}")
    functions = (
        n for n in reversed(body.body) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    function = next((node for node in functions if node.name == skill.name), None)
    if function is None:
        raise _refusal(f"the body must define a function named {skill.name}")
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    wait = "await " if isinstance(function, ast.AsyncFunctionDef) else ""
    keyword = "async def" if wait else "def"
    return Checks(
        signature=f"{keyword} {skill.name}({ast.unparse(function.args)}){returns}",
        docstring=ast.get_docstring(function) or "",
        assertions=[_as_assertion(text) for text in skill.assertions],
        calls=[_as_call(example.input_repr, skill.name, wait) for example in skill.examples],
    )


def same_output(actual: str, expected: str) -> bool:
    """Quotes, spacing and the order of dicts and sets may differ. 1, 1.0 and True may not."""
    ours = literal(actual)
    theirs = literal(expected.strip())
    return ours == theirs and sorted(repr(ours)) == sorted(repr(theirs))


class _Verbatim(NamedTuple):
    text: str

    def __str__(self) -> str:
        return self.text


def literal(text: str) -> object:
    """The value that a repr spells, or else something equal only to that same text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _Verbatim(text)


def _refusal(detail: str) -> Rejected:
    return Rejected("static-check-failed", f"{detail}.")


def _parse(code: str, what: str) -> ast.Module:
    try:
        tree = ast.parse(code)
        ast.unparse(tree)  # Whatever nests too deeply for later steps fails here.
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise _refusal(f"{what} is not valid Python: {error}") from None
    return tree


def _names(tree: ast.Module) -> Iterator[str]:
    """What the code imports or takes from outside, as full dotted names."""
    nodes = list(ast.walk(tree))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                imported[alias.asname or alias.name] = module + alias.name
                yield module + alias.name
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(name), attribute) if name in imported:
                yield f"{imported[name]}.{attribute}"
            case ast.Name(name) if name not in imported and hasattr(builtins, name):
                yield name


def _is_banned(name: str) -> bool:
    name = name.removeprefix("builtins.")
    return name.startswith("os.exec") or any(f"{name}.".startswith(f"{b}.") for b in BANNED)


def _as_assertion(text: str) -> str:
    tree = _parse(text.strip(), f"the assertion {text!r:.80}")
    if any(isinstance(node, ast.Assert) for node in ast.walk(tree)):
        return ast.unparse(tree)
    if not tree.body or not isinstance(last := tree.body[-1], ast.Expr):
        raise _refusal(f"{text!r:.80} asserts nothing. Write an assert statement or a condition")
    tree.body[-1] = ast.Assert(last.value)
    return ast.unparse(tree)


def _as_call(text: str, name: str, wait: str) -> str:
    match _parse(f"{name}({text.strip()}\n)", f"the example {text!r:.80}").body:
        case [ast.Expr(ast.Call(ast.Name(), arguments) as call)]:
            inner = (node for argument in arguments for node in ast.walk(argument))
            if len(arguments) != 1 or not any(getattr(n, "id", None) == name for n in inner):
                return wait + ast.unparse(call)
            given = arguments[0]  # The example calls the skill itself.
            return (wait if isinstance(given, ast.Call) else "") + ast.unparse(given)
    raise _refusal(f"the example {text!r:.80} is neither a call of {name} nor its arguments")
