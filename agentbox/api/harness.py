"""Kernels and the workspace. Each description is what a model reads as its tool's manual."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from agentbox.api.operation import Operation, Route
from agentbox.identity.rights import Right

DEFAULT_SESSION = "default"
MAX_CODE_CHARS = 1 << 20
MAX_VIEW_LINES = 150

SessionName = Annotated[
    str,
    Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$", description="Another name gives a separate kernel."),
]
WorkspacePath = Annotated[str, Meta(min_length=1, max_length=4096)]
LineNumber = Annotated[int, Meta(ge=1)]
Outcome = Literal["ok", "exception", "timeout", "interrupt"]


class Done(Struct):
    ok: bool = True


class CellError(Struct):
    type: str
    message: str
    traceback: list[str]


class Image(Struct):
    mime_type: Literal["image/png", "image/jpeg"]
    data: bytes


class LateOutput(Struct):
    """What an earlier cell's threads, tasks or processes wrote after that cell had ended."""

    cell_id: int
    stdout: str
    stderr: str


class Advice(Struct):
    lesson_urn: str
    rule: str
    confidence: float


class CellResult(Struct, omit_defaults=True, kw_only=True):
    stdout: str
    stderr: str
    result: Annotated[str | None, Meta(description="The last expression's value, as text.")]
    exception: CellError | None
    outcome: Outcome
    state_survived: bool
    duration_ms: float
    cell_id: Annotated[int, Meta(description="1 means that the kernel is new, and had no state.")]
    trace_urn: str
    sandbox: str
    images: list[Image] = field(default_factory=list)
    late_output: list[LateOutput] = field(default_factory=list)
    lessons: list[Advice] = field(default_factory=list)


class KernelExec(Operation[CellResult]):
    """Run Python in your persistent IPython kernel, and get its output, last value and plots.

    Variables last between calls, and top-level await works. The sandbox has no network; files go
    in the working directory, which is your workspace. On timeout the cell is interrupted, and
    `state_survived` says whether variables remain. The object `box` is predefined:
    box.pod.read(path), .write(path, data), .list(path), .delete(path) for the operator's pod
    (box.own_pod for yours); box.memory.store/get/recall/list/delete; box.skills.load(name);
    box.lessons.search/contradict. print(box) lists every call.
    """

    route = Route("POST", "/v1/kernel/exec", Right.ACT)
    code: Annotated[str, Meta(max_length=MAX_CODE_CHARS)]
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] = 30
    session: SessionName = DEFAULT_SESSION


class Variable(Struct):
    name: str
    type: str
    repr_short: str


class Variables(Struct):
    vars: list[Variable]


class KernelListVars(Operation[Variables]):
    """List the kernel's variables, each with its type and a short repr."""

    route = Route("GET", "/v1/kernel/vars", Right.ACT)
    session: SessionName = DEFAULT_SESSION


class Inspection(Struct):
    name: str
    type: str
    repr: str
    doc: str | None


class KernelInspect(Operation[Inspection]):
    """Show the type, repr and docstring of a name in the kernel, such as `df` or `df.merge`."""

    route = Route("GET", "/v1/kernel/vars/{name}", Right.ACT)
    name: Annotated[str, Meta(min_length=1, max_length=500)]
    session: SessionName = DEFAULT_SESSION


class KernelReset(Operation[Done]):
    """End the kernel and all that it started. The next cell gets a new one; files remain."""

    route = Route("POST", "/v1/kernel/reset", Right.ACT)
    session: SessionName = DEFAULT_SESSION


class KernelInterrupt(Operation[Done]):
    """Raise KeyboardInterrupt in the running cell. `ok` is false if none is running."""

    route = Route("POST", "/v1/kernel/interrupt", Right.ACT)
    session: SessionName = DEFAULT_SESSION


class Installed(Struct):
    ok: bool
    version: str | None
    error: str | None


class KernelInstallPkg(Operation[Installed]):
    """Install a package for your kernels and tests, if it is among the operator's local wheels."""

    route = Route("POST", "/v1/kernel/packages", Right.ACT)
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]


class ExecutionTrace(Struct):
    """The record of one cell. It holds no source code, and its secrets are masked."""

    trace_urn: str
    action_urn: str
    owner_did: str
    session_urn: str
    code_hash: str
    stdout_short: str
    stderr_short: str
    exception_short: str | None
    started_at: str
    duration_ms: float
    outcome: Outcome
    ontology_type: str = "ex:ExecutionTrace"


class GetTrace(Operation[ExecutionTrace]):
    """One of your traces. The operator may read anyone's."""

    route = Route("GET", "/v1/traces/{urn}", Right.ACT)
    urn: str


class FileView(Struct):
    content: str
    total_lines: int
    truncated: bool


class AciViewFile(Operation[FileView]):
    """Read up to 150 lines of a file in your workspace. `truncated` says that more follows."""

    route = Route("POST", "/v1/aci/view", Right.ACT)
    path: WorkspacePath
    start_line: LineNumber = 1
    max_lines: LineNumber = MAX_VIEW_LINES


class FileEdit(Struct):
    diff: str
    exit_kind: Annotated[Literal["ok", "oob"], Meta(description="oob: no such lines; no change.")]
    total_lines: int


class AciEditFile(Operation[FileEdit]):
    """Replace lines start_line to end_line (from 1, inclusive) of a workspace file, atomically.

    With end_line = start_line - 1 it inserts, so 1 and 0 also create a file. Returns the diff, or
    exit_kind "oob" and no change if the file lacks those lines.
    """

    route = Route("POST", "/v1/aci/edit", Right.ACT)
    path: WorkspacePath
    start_line: LineNumber
    end_line: Annotated[int, Meta(ge=0)]
    replacement: str


class Hit(Struct):
    path: str
    line: int
    snippet: str


class Hits(Struct):
    hits: list[Hit]
    total_found: int
    truncated: bool


class AciSearchRepo(Operation[Hits]):
    """Find the lines that match a Python regular expression in your workspace's text files."""

    route = Route("POST", "/v1/aci/search", Right.ACT)
    query: Annotated[str, Meta(min_length=1, max_length=2000)]
    path_glob: Annotated[
        str, Meta(max_length=500, description="Such as src/**/*.py, or *.py for any depth.")
    ] = "**"
    max_results: Annotated[int, Meta(ge=1, le=200)] = 20


class CommandResult(Struct):
    stdout: str
    stderr: str
    exit_code: int
    duration_ms: float
    trace_urn: str
    sandbox: str


class AciRunTests(Operation[CommandResult]):
    """Run a test command, such as `pytest -x`, in your workspace, with no shell and no network.

    exit_code is -1 on timeout.
    """

    route = Route("POST", "/v1/aci/test", Right.ACT)
    command: Annotated[str, Meta(max_length=10_000)]
    timeout_s: Annotated[float, Meta(gt=0, le=600)] = 300


class Submission(Struct):
    submission_id: str
    receipt_urn: str
    session_urn: str
    owner_did: str
    summary: str
    submitted_at: str
    status: str = "closed"
    terminal: bool = True


class AciSubmit(Operation[Submission]):
    """Close your current piece of work in the workspace with a summary, and get its receipt."""

    route = Route("POST", "/v1/aci/submissions", Right.ACT, status=201)
    summary: Annotated[str, Meta(min_length=1, max_length=10_000)]


class GetSubmission(Operation[Submission]):
    """One of your submissions, by its receipt. The operator may read anyone's."""

    route = Route("GET", "/v1/aci/submissions/{urn}", Right.ACT)
    urn: str
