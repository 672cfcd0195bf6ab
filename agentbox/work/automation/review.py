"""What a person is shown before they approve a result: who did it, the tests and the diff."""

import re
from contextlib import suppress
from dataclasses import dataclass

from agentbox.api import work_records as wire
from agentbox.errors import AgentboxError
from agentbox.governance.action import quoted, visible
from agentbox.work.artifacts.store import Artifacts
from agentbox.work.model.describe import counted, quote
from agentbox.work.model.records import Record, short
from agentbox.work.model.rules import is_unproven
from agentbox.work.model.state import TaskState
from agentbox.work.part import WorkPart

SHOWN_LINES = 80
SHOWN_COLUMNS = 200
SHOWN_FILES = 20
SHOWN_TESTS = 5
_READ_BYTES = 8 << 20
_FILE_START = re.compile(r"^diff --git ", re.MULTILINE)


@dataclass
class Reviews(WorkPart):
    artifacts: Artifacts

    async def of(self, state: TaskState, why: str | None) -> str:
        attempt = state.live
        assert attempt and attempt.result
        db = self.core.db.reader
        task = state.body
        result = attempt.result.body
        lines = [
            f"{self.names.of(db, attempt.worker)} has finished {quoted(task.title)}",
            f"Task {short(state.task.id)}, attempt {attempt.number} of {task.policy.attempts}.",
        ]
        if task.reward_sats:
            lines.append(f"Accepting it pays {counted(task.reward_sats, 'sat')}.")
        lines += [why] if why else []
        lines += [f"It says: {quote(result.text)}"] if result.text else []
        for verification in attempt.verifications.values():
            lines += ["", *_tests(verification, self.names.of(db, verification.signer))]
        if not task.policy.checks:
            lines += ["", "No tests were run, since the task has no check."]
        for artifact in result.artifacts:
            lines += ["", *await self._artifact(state, artifact, len(result.artifacts))]
        return self.core.privacy.mask("\n".join(lines))

    async def _artifact(self, state: TaskState, artifact: wire.Artifact, among: int) -> list[str]:
        whole = f"agentbox task get {short(artifact.sha256)}"
        what = f"The {artifact.role} {quoted(artifact.name)}, {artifact.size:,} bytes"
        text = None
        if artifact.size <= _READ_BYTES:
            with suppress(AgentboxError):
                data = await self.artifacts.read_in(state.task.id, artifact)
                text = data.decode(errors="replace")
        if text is None or (artifact.role != "patch" and "\0" in text):
            return [f"{what}, is not shown here: {whole}"]
        if artifact.role == "patch":
            return [*changed_files(text), *_excerpt(readable(text), whole)]
        return [f"{what}:", *_excerpt(text.splitlines(), whole, SHOWN_LINES // among)]


def _tests(verification: Record[wire.Verification], verifier: str) -> list[str]:
    body = verification.body
    verdict = "unproven" if is_unproven(body) else body.verdict
    lines = [f"Tests: {body.check} {verdict}, run by {verifier}: {quote(body.reason)}"]
    if tests := body.tests:
        kinds = {
            "Now pass": tests.fixed,
            "Added": tests.added,
            "Broken": tests.broken,
            "Flaky": tests.flaky,
        }
        for kind, names in kinds.items():
            lines += [f"{kind}: {quote(name)}" for name in names[:SHOWN_TESTS]]
        if more := tests.left_out + sum(len(names[SHOWN_TESTS:]) for names in kinds.values()):
            logs = "".join(
                f" See agentbox task get {short(log.sha256)}" for log in body.artifacts[:1]
            )
            lines.append(f"{counted(more, 'more test')} changed.{logs}")
    return lines


def changed_files(patch: str) -> list[str]:
    """Every file is counted, so that a change cannot hide behind the end of the excerpt."""
    files = [part.split("\n") for part in _FILE_START.split(patch)[1:]]
    lines = [f"The patch changes {counted(len(files), 'file')}:"] if files else ["The patch:"]
    for heading, *rest in files[:SHOWN_FILES]:
        hunks = rest[next((i for i, x in enumerate(rest) if x.startswith("@@")), len(rest)) :]
        added, removed = (sum(line.startswith(sign) for line in hunks) for sign in "+-")
        size = "binary" if "GIT binary patch" in rest else f"+{added} -{removed}"
        old, new = heading[: len(heading) // 2], heading[len(heading) // 2 + 1 :]
        name = new[2:] if old[2:] == new[2:] else heading
        lines.append(f"{quoted(name[:SHOWN_COLUMNS])} {size}")
    return lines + [f"and {len(files) - SHOWN_FILES:,} more"] * (len(files) > SHOWN_FILES)


def readable(patch: str) -> list[str]:
    """Its lines, without hashes and the bytes of binary files."""
    lines = []
    is_binary = False
    for line in patch.removesuffix("\n").split("\n"):
        is_binary = is_binary and not line.startswith("diff --git ")
        if not is_binary and not line.startswith("index "):
            lines.append(line.removesuffix("\r"))
        is_binary = is_binary or line == "GIT binary patch"
    return lines


def _excerpt(lines: list[str], whole: str, limit: int = SHOWN_LINES) -> list[str]:
    """Each line is marked, so that a worker's words cannot pass for the box's."""
    shown = [
        f"| {visible(line[:SHOWN_COLUMNS].expandtabs(4))}{'…' if line[SHOWN_COLUMNS:] else ''}"
        for line in lines[:limit]
    ]
    if lines[limit:]:
        return [*shown, f"{len(lines) - limit:,} more lines are left out. See them all: {whole}"]
    is_cut = any(line[SHOWN_COLUMNS:] for line in lines)
    return shown + [f"Long lines are cut. See them whole: {whole}"] * is_cut
