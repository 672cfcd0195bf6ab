"""Judging a patch with no box: a tree is a dictionary of files, and a patch is another."""

from agentbox.config.work import CheckSettings
from agentbox.work.checking.examine import Bench, baseline, examine
from agentbox.work.checking.protection import PROTECTED


def write(tree, files):
    for name, text in files.items():
        path = tree / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)


class Project:
    def __init__(self, sandbox, files, command, *environment):
        async def unpack(tree):
            write(tree, files)

        check = CheckSettings(tuple(command), tuple(map(str, environment)))
        self.bench = Bench(sandbox, check, unpack)
        self._before = None

    async def before(self):
        self._before = self._before or await baseline(self.bench, lambda _: None)
        return self._before

    async def judge(self, patch, protected=PROTECTED):
        async def apply(tree, only):
            write(tree, {name: patch[name] for name in (patch if only is None else only)})
            return list(patch)

        return await examine(self.bench, apply, protected, await self.before())


def outcome(found):
    return "unproven" if found.unproven and found.verdict != "failed" else found.verdict
