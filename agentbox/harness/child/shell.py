"""IPython, answering with data where it would write to a terminal."""

# Much of IPython has no annotations.
# mypy: allow-untyped-calls

import asyncio
import base64
import builtins
import contextlib
import inspect
import os
import reprlib
import sys
import traceback
from functools import reduce
from pathlib import Path
from typing import Any, Self

from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from traitlets.config import Config

from agentbox.api.harness import CellError, Image, Inspection, Variable
from agentbox.clip import clip
from agentbox.harness import wire

PACKAGES = str(Path(wire.PACKAGES).absolute())
IMAGE_TYPES = ("image/png", "image/jpeg")
MAX_VARIABLES, SHORT_BYTES, LONG_BYTES = 1000, 120, 4000
PLUMBING = ("/IPython/", "/agentbox/harness/child/", "/asyncio/base_events.py", "/selectors.py")


class _LastValue(DisplayHook):
    def __call__(self, result: object = None) -> None:
        shell: Any = self.shell
        if result is None or (
            ";" in shell.cell and self.semicolon_at_end_of_expression(shell.cell)
        ):
            return
        shell.provide("_", result)
        formats, _ = shell.display_formatter.format(result)
        shell.keep_image(formats)
        if "text/plain" in formats:
            shell.answer.result = clip(formats["text/plain"], wire.MAX_TEXT_BYTES)


class _Displays(DisplayPublisher):
    def publish(self, data: dict[str, Any], *_: Any, **__: Any) -> None:
        shell: Any = self.shell
        if not shell.keep_image(data):
            print(data.get("text/markdown") or data.get("text/plain", ""))

    def clear_output(self, wait: bool = False) -> None:
        """There is no screen to clear."""


class Shell(InteractiveShell):
    cell = ""
    answer = wire.Answer()
    system = InteractiveShell.system_raw  # The default wants a terminal device.

    @classmethod
    def make(cls) -> Self:
        config = Config()
        config.HistoryManager.enabled = False
        config.DisplayFormatter.active_types = ["text/plain", "text/markdown", *IMAGE_TYPES]
        shell = cls.instance(
            config=config,
            ipython_dir=os.environ["TMPDIR"],
            colors="nocolor",
            display_page=True,
            displayhook_class=_LastValue,
            display_pub_class=_Displays,
        )
        shell.execute("0")  # Whatever the first cell would import, a spare kernel has ready.
        shell.execution_count = 1
        return shell

    def provide(self, name: str, value: object) -> None:
        """Define a variable that is not listed among the agent's own."""
        self.push({name: value}, interactive=False)

    def execute(self, code: str) -> wire.Answer:
        self.answer = wire.Answer()
        # The folder may have appeared since an import last found it missing.
        sys.path_importer_cache.pop(PACKAGES, None)
        self.cell = self.transform_cell(code)
        work = self.run_cell_async(code, transformed_cell=self.cell)
        waits = "await" in code or "async" in code
        if waits and self.should_run_async(code, transformed_cell=self.cell):
            result = _await(work)
        else:
            result = _run_at_once(work)
        self.execution_count += 1  # Tracebacks name cells by it.
        self.events.trigger("post_execute")
        self.events.trigger("post_run_cell", result)
        for error in (result.error_before_exec, result.error_in_exec):
            if error is not None:
                self.answer.error = failure(error)
        # A traceback keeps its frames, and so whatever filled the memory.
        result.error_before_exec = result.error_in_exec = None
        return self.answer

    def keep_image(self, formats: dict[str, Any]) -> bool:
        for mime_type in IMAGE_TYPES:
            if data := formats.get(mime_type):
                image = base64.b64decode(data) if isinstance(data, str) else data
                kept = self.answer.images
                size = len(image) + sum(len(other.data) for other in kept)
                if len(kept) < wire.MAX_IMAGES and size <= wire.MAX_IMAGE_BYTES:
                    kept.append(Image(mime_type, image))  # type: ignore[arg-type]
                else:
                    print("[an image was left out: save it to a file instead]", file=sys.stderr)
                return True
        return False

    def list_variables(self) -> wire.Answer:
        hidden = self.user_ns_hidden
        found = []
        for name, value in list(self.user_ns.items()):
            if not name.startswith("_") and (name not in hidden or hidden[name] is not value):
                shown = clip(reprlib.repr(value), SHORT_BYTES)
                found.append(Variable(name, type(value).__name__, shown))
        return wire.Answer(variables=found[:MAX_VARIABLES])

    def inspect(self, name: str) -> wire.Answer:
        first, *attributes = name.strip().split(".")
        try:
            value = reduce(getattr, attributes, (vars(builtins) | self.user_ns)[first])
        except (KeyError, AttributeError):
            return wire.Answer()
        doc = inspect.getdoc(value)
        shown = clip(repr(value), LONG_BYTES), doc and clip(doc, LONG_BYTES)
        return wire.Answer(inspection=Inspection(name, type(value).__name__, *shown))

    def showtraceback(self, *_: Any, **__: Any) -> None:
        """The error goes into the answer."""

    showsyntaxerror = showindentationerror = showtraceback

    def ask_exit(self) -> None:
        """`exit()` ends the cell. Only a reset ends the kernel."""
        raise SystemExit

    def enable_gui(self, gui: object = None) -> None:
        """`%matplotlib inline` calls this, and needs no event loop."""

    def init_virtualenv(self) -> None:
        """The kernel already runs in the box's environment."""


def _run_at_once(work: Any) -> ExecutionResult:
    """With no event loop running, so that the cell may call `asyncio.run`."""
    try:
        work.send(None)
    except StopIteration as done:
        result: ExecutionResult = done.value
        return result
    raise RuntimeError("the cell waited for something without `await`")


def _await(work: Any) -> ExecutionResult:
    loop = get_asyncio_loop()
    task: asyncio.Task[ExecutionResult] = loop.create_task(work)
    try:
        loop.run_until_complete(task)
    except KeyboardInterrupt:
        task.cancel()  # Or the cell would go on when a later one runs the loop.
        with contextlib.suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
        raise
    return task.result()


def failure(error: BaseException) -> CellError:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame for frame in report.stack if not any(part in frame.filename for part in PLUMBING)
    ]
    lines = clip("".join(report.format()), 2 * LONG_BYTES).splitlines()
    return CellError(type(error).__name__, clip(str(report), LONG_BYTES), lines)
