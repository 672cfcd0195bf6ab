"""Why a check's tests cannot run on a snapshot, as far as its output tells. No I/O."""

import re

from agentbox.work.checking.run import CANNOT_START, Run
from agentbox.work.checking.verdict import last_line

_ENVIRONMENT = "Install it, and name its folder with `agentbox task check {check} --env DIR`."
_MODULE = (
    "If it is a dependency, install it in the folder that `agentbox task check {check} --env DIR` "
    "names. If it is the project's own, `git add` it."
)
_OFFLINE = "A check has no network. Fetch the dependencies first, and name their folder with --env."
_SIGNS = (
    (r"No module named \S+|Cannot find (?:module|package) \S+|PackageNotFoundError: .*", _MODULE),
    (r"[^\s:]+: (?:command )?not found|make.*: \S+: No such file or directory", _ENVIRONMENT),
    (r"rustup could not choose.*|could not execute process `rustc.*", _ENVIRONMENT),
    (r"no matching package named.*|.*GOPROXY=off|failed to download.*", _OFFLINE),
    (r"Temporary failure in name resolution|Network is unreachable|EAI_AGAIN", _OFFLINE),
    (
        r"\S*(?:Permission denied|EACCES).*",
        "A check sees only its tree, the system's programs and the folders that --env names.",
    ),
    (r"No such file or directory.*|ENOENT.*", "If git does not track that file, `git add` it."),
    (r"no tests ran|NO TESTS RAN|No tests? (?:files )?found", "Look at the check's --command."),
)


def cannot_run(run: Run, check: str) -> str | None:
    """The likely cause and its cure, if no test ran. A plain command may just be failing."""
    if run.tests or run.succeeded:
        return None
    if run.stopped:
        return f"It was {run.ending}. If that is not the bug, raise the limits of {check}."
    for sign, cure in _SIGNS:
        if found := re.search(sign, "\n".join(line[:300] for line in run.output.splitlines())):
            return f"{found[0][:200].rstrip('.')}. {cure.format(check=check)}"
    if run.exit_code in CANNOT_START:
        return f"{last_line(run)[:200]}. {_ENVIRONMENT.format(check=check)}"
    if run.report is None:
        return None
    errors = re.findall(r"^.*\berror\b.*|^.*Error\b.*", run.output, re.MULTILINE)
    return f"No test ran: {(errors[0] if errors else last_line(run)).strip()[:200]}"
