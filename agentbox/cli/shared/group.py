"""How commands are defined. Most send one operation, and only put its result into words:

    @member.calls("add", api.AddMember, KEY, "--note")
    def add(grant: Grant) -> str:
        return f"{npub(grant.key)} is a member."

    ledger.calls("balance", api.GetBalance, "key", says=holding)

One that does more uses `reports`. One that prints as it goes uses typer's own `command`.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Annotated, Any, TypeVar

import typer
from msgspec import Struct
from msgspec.structs import fields

from agentbox.api.operation import Operation, Result
from agentbox.cli.help.pages import CommandWithExamples, GroupWithExamples
from agentbox.cli.shared.parameters import Parameter, keyword_parameter, parameters_of
from agentbox.cli.shared.progress import progress
from agentbox.cli.shared.terminal import AsJson, report, warn
from agentbox.client import Client

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Actor = Annotated[str | None, typer.Option("--as", help="Act as this agent, not as the operator.")]


class Report(Struct):
    """A command prints `text`, or with --json `value`, and then the warnings."""

    value: object
    text: str
    warnings: Sequence[str] = ()
    failed: bool = False
    """Makes the exit code 1."""


Wording = Callable[[Result], str | Report] | Callable[[Result, Any], str | Report]
"""Takes an operation's result and, if it has a second parameter, the operation."""


def call(operation: Operation[Result]) -> Result:
    """Send an operation to the local box, as its operator."""
    return Client.local()(operation)


class Group(typer.Typer):
    """Commands, and the way in which those defined by `calls` reach the box."""

    def __init__(self, connect: Callable[..., Client] = Client.local) -> None:
        super().__init__(no_args_is_help=True)
        self._connect = connect

    def group(self, name: str, help: str) -> "Group":
        group = Group(self._connect)
        self.add_typer(group, name=name, help=help, cls=GroupWithExamples)
        return group

    def command(self, name: str | None = None, **settings: Any) -> Callable[[_Function], _Function]:
        return super().command(name, cls=CommandWithExamples, **settings)

    def reports(self, name: str, **settings: Any) -> Callable[[Callable[..., Report]], None]:
        """Add a function with typer's annotations as a command, and give it --json.

        Keywords go to typer's `command`.
        """

        def add(function: Callable[..., Report]) -> None:
            parameters = inspect.signature(function).parameters.values()
            self._add(name, function.__doc__, [*parameters], function, **settings)

        return add

    def calls(
        self,
        name: str,
        operation: type[Operation[Result]],
        /,
        *usage: Parameter | str,
        says: Callable[[Result], str] | None = None,
        as_agent: bool = False,
        doing: str = "",
        **fixed: object,
    ) -> Callable[[Wording[Result]], None]:
        """Add a command that sends one operation. Decorate its wording, or give that as `says`.

        `usage` lists its arguments and options, where each word of a string is a `Parameter`.
        `as_agent` adds --as, whose value goes to `connect`. `doing` is shown while a long call
        lasts. Other keywords are fields with a fixed value. The help is the operation's docstring,
        unless a decorated function has its own.
        """
        parameters = parameters_of(usage)

        def add(wording: Callable[..., str | Report], help: str | None) -> None:
            def run(**typed: Any) -> Report:
                box = self._connect(typed["actor"]) if as_agent else self._connect()
                values = {each.field: each.value(typed) for each in parameters}
                given = {field: value for field, value in values.items() if value is not None}
                request = operation(**fixed, **given)
                with progress(doing) if doing else nullcontext():
                    result = box(request)
                takes_request = len(inspect.signature(wording).parameters) == 2
                worded = wording(result, request) if takes_request else wording(result)
                return worded if isinstance(worded, Report) else Report(result, worded)

            by_name = {field.name: field for field in fields(operation)}
            declared = [each.for_typer(by_name[each.field]) for each in parameters]
            if as_agent:
                declared.append(keyword_parameter("actor", _Actor, default=None))
            self._add(name, help or operation.__doc__, declared, run)

        if says:
            add(says, help=None)
        return lambda wording: add(wording, wording.__doc__)

    def _add(
        self,
        name: str,
        help: str | None,
        parameters: list[inspect.Parameter],
        run: Callable[..., Report],
        **settings: Any,
    ) -> None:
        def command(*, as_json: bool, **typed: Any) -> None:
            outcome = run(**typed)
            report(outcome.value, outcome.text, as_json=as_json)
            for warning in outcome.warnings:
                warn(warning)
            if outcome.failed:
                raise typer.Exit(1)

        # Typer reads a command's arguments and options from its signature.
        json_option = keyword_parameter("as_json", AsJson, default=False)
        signature = inspect.Signature([*parameters, json_option])
        command.__signature__ = signature  # type: ignore[attr-defined]
        self.command(name, help=help, **settings)(command)
