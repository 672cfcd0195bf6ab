"""An Agent Client Protocol agent: one sandboxed process and one session for each conversation."""

import asyncio
import base64
from contextlib import suppress
from typing import Any, cast

import acp
from acp import schema

from agentbox import __version__
from agentbox.agents.conversations.records import answer_id
from agentbox.agents.files.viewer import Viewer
from agentbox.agents.network.running import RunningProgram
from agentbox.agents.runtimes.acp_calls import ToolCall
from agentbox.agents.runtimes.acp_content import file_blocks
from agentbox.agents.runtimes.acp_pipe import Pipe
from agentbox.agents.runtimes.base import Answer, Turn
from agentbox.agents.runtimes.output import Output
from agentbox.agents.runtimes.program import Program, copy_text, how_it_ended
from agentbox.background import Background, first_to_end
from agentbox.core.sources import current_sources
from agentbox.errors import AgentboxError, Unavailable
from agentbox.sandbox.launcher import python_module

START_SECONDS, CANCEL_SECONDS, IDLE_SECONDS = 90, 3, 900
SIGN_IN_SECONDS = 30
MAX_IDLE_SESSIONS = 8
_AUTHENTICATION_REQUIRED = -32000
_CUT_SHORT = {
    "max_tokens": "its model ran out of tokens",
    "max_turn_requests": "it reached its limit of model calls",
    "refusal": "its model refused to go on",
    "cancelled": "it was cancelled",
}


class AcpRuntime:
    """A process that is gone costs only a start: the next one gets the context from the pod."""

    def __init__(self, program: Program, viewer: Viewer) -> None:
        self._program = program
        self._viewer = viewer
        self._idle: dict[str, tuple[_Session, asyncio.Task[None]]] = {}
        self._background = Background()

    async def answer(self, turn: Turn) -> str:
        # A process that holds an old secret, or the token of another turn's sender, is replaced.
        setup = self._program.locate(), self._program.variables(), self._program.credential()
        given = setup, current_sources.get(), turn.request.workspace
        session = self._take(turn.conversation)
        if session is None or not session.alive or session.given != given:
            if session:
                await session.close()
            model = self._program.settings.model
            variables = self._program.recipe.choose_model(model) if model else {}
            running = await self._program.start(turn.request.workspace, variables)
            session = _Session(self._program, running, given)
            text = turn.prompt(self._program.settings.instructions)
        else:
            text = turn.prompt_after(session.last_answer, session.profile)
        session.last_answer = answer_id(turn.request.message_id)
        if text != turn.text:
            session.profile = turn.profile
        try:
            answer = await session.prompt(turn, text, self._viewer)
        except BaseException:
            await session.close()
            raise
        expiry = self._background.start(self._expire(turn.conversation))
        self._idle[turn.conversation] = session, expiry
        if len(self._idle) > MAX_IDLE_SESSIONS:
            await self.forget(next(iter(self._idle)))
        return answer

    async def forget(self, conversation: str) -> None:
        if session := self._take(conversation):
            await session.close()

    async def close(self) -> None:
        async with self._background:
            await asyncio.gather(*map(self.forget, list(self._idle)))
        await self._program.close()

    def _take(self, conversation: str) -> "_Session | None":
        session, timer = self._idle.pop(conversation, (None, None))
        if timer:
            timer.cancel()
        return session

    async def _expire(self, conversation: str) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        await self._idle.pop(conversation)[0].close()


class _Session:
    """The client's side. It offers no files or terminal, which would lie outside the sandbox."""

    def __init__(self, program: Program, running: RunningProgram, given: object) -> None:
        self._program = program
        self._running = running
        self._process = process = running.process
        self.given = given
        self.last_answer = ""
        self.profile = ""
        self._agent = acp.connect_to_agent(cast(acp.Client, self), Pipe(process, program.log))
        self._errors = Output()
        self._watcher = asyncio.create_task(
            copy_text(process.stderr, self._errors.write, program.log.write)
        )
        self._id: str | None = None
        self._takes: schema.PromptCapabilities | None = None
        self._turn: Turn | None = None
        self._answer = Answer()
        self._calls: dict[str, ToolCall] = {}

    @property
    def alive(self) -> bool:
        return not self._watcher.done()

    async def prompt(self, turn: Turn, text: str, viewer: Viewer) -> str:
        try:
            self._id = self._id or await self._open(turn.request.workspace)
            root = self._program.folder(turn.request.workspace)
            files = await file_blocks(viewer, turn.question.files, root, self._takes)
            await turn.acting()
            self._turn = turn
            self._answer = Answer()
            self._calls = {}
            with self._running.taking(turn):
                ended = await first_to_end(
                    self._running.until_turn_fails(),
                    self._until_done(self._id, [acp.text_block(text), *files]),
                )
        except acp.RequestError as error:
            raise self._refusal(error) from None
        except ConnectionError:
            with suppress(TimeoutError):  # Let its last words and its exit code arrive.
                await asyncio.wait_for(asyncio.shield(self._watcher), CANCEL_SECONDS)
            self._process.kill()
            raise how_it_ended(
                self._process, await self._process.wait(), self._errors.tail
            ) from None
        except ValueError:
            raise Unavailable("its program does not speak this Agent Client Protocol") from None
        finally:
            self._turn = None
        if ended.stop_reason == "cancelled" and any(call.refused for call in self._calls.values()):
            self._say(turn, "\n\nI stopped, since my request was refused.")
        elif cause := _CUT_SHORT.get(ended.stop_reason):
            self._say(turn, f"\n\n(The turn ended early: {cause}.)")
        return self._answer.text

    async def close(self) -> None:
        with suppress(ConnectionError):
            await self._agent.close()
        await self._process.close()
        self._watcher.cancel()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if (turn := self._turn) is None:
            return
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._say(turn, text)
            case schema.AgentMessageChunk(content=schema.ImageContentBlock(data=data)):
                turn.outbox.add_picture(base64.b64decode(data))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                if (call := self._call(update)).begun:
                    self._record(call)
                if update.status or isinstance(update, schema.ToolCallStart):
                    given = call.known.get("rawInput", "")
                    turn.note_step(update.tool_call_id, call.title, given, call.result)
                if isinstance(update, schema.ToolCallStart) and self._answer.is_within_line:
                    self._say(turn, "\n\n")

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        """`allow_always` is never chosen: the agent would keep a rule that we cannot revoke."""
        call = self._call(tool_call)
        choice = "reject_once"
        offered: dict[str, str] = {option.kind: option.option_id for option in reversed(options)}
        action = await asyncio.to_thread(call.action)
        if self._turn and "allow_once" in offered:
            try:
                is_ours = self._program.settings.tools and call.is_judged_by_the_box
                workspace = self._turn.request.workspace
                if not (is_ours or self._program.may_make(workspace, call.known)):
                    await self._turn.permit(action)
                choice = "allow_once"
            except AgentboxError as refusal:
                self._program.log.write(f"{refusal}\n")
                call.refused = True
            self._record(call)
        chosen = offered.get(choice)
        if chosen is None or self._turn is None:
            return schema.RequestPermissionResponse(
                outcome=schema.DeniedOutcome(outcome="cancelled")
            )
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def _open(self, workspace: str) -> str:
        servers: list[Any] = []
        if self._program.settings.tools:
            command, *args = python_module("agentbox", "mcp")
            access = await self._program.box_access(workspace)
            env = [schema.EnvVariable(name=name, value=value) for name, value in access.items()]
            servers.append(
                schema.McpServerStdio(name="agentbox", command=command, args=args, env=env)
            )
        try:
            async with asyncio.timeout(START_SECONDS):
                we = schema.Implementation(name="agentbox", version=__version__)
                hello = await self._agent.initialize(acp.PROTOCOL_VERSION, client_info=we)
                if hello.protocol_version != acp.PROTOCOL_VERSION:
                    raise ValueError
                if hello.agent_capabilities:
                    self._takes = hello.agent_capabilities.prompt_capabilities
                await self._sign_in()
                cwd = str(self._program.folder(workspace))
                mode = self._program.recipe.mode
                opened = await self._agent.new_session(cwd, mcp_servers=servers)
                if mode and not (opened.modes and opened.modes.current_mode_id == mode):
                    await self._agent.set_session_mode(opened.session_id, mode)
                return str(opened.session_id)
        except TimeoutError:
            raise Unavailable(f"its program opened no session in {START_SECONDS} s") from None

    async def _sign_in(self) -> None:
        credential = self._running.credential
        if credential and credential.sign_in:
            try:
                async with asyncio.timeout(SIGN_IN_SECONDS):
                    await self._agent.authenticate(credential.sign_in)
            except acp.RequestError as error:
                raise self._not_signed_in(str(error)) from None
            except TimeoutError:  # Gemini CLI waits for someone to type a code.
                raise self._not_signed_in("it waits for a new sign-in") from None

    async def _until_done(self, session_id: str, blocks: list[Any]) -> schema.PromptResponse:
        prompt = asyncio.ensure_future(self._agent.prompt(session_id, blocks))
        try:
            ended: schema.PromptResponse = await asyncio.shield(prompt)
            return ended
        except asyncio.CancelledError:
            self._turn = None
            with suppress(Exception):  # It is killed next, whatever it makes of the chance to tidy.
                async with asyncio.timeout(CANCEL_SECONDS):
                    await self._agent.cancel(session_id)
                    await prompt
            raise
        finally:
            prompt.cancel()

    def _say(self, turn: Turn, text: str) -> None:
        """All text comes this way, so that the stream adds up to the answer."""
        with suppress(AgentboxError):  # Reading `text` raises it again, for the turn.
            self._answer.add(text)
        turn.say(text)

    def _call(self, update: Any) -> ToolCall:
        call = self._calls.setdefault(update.tool_call_id, ToolCall())
        call.update(update.model_dump(mode="json", by_alias=True, exclude_none=True))
        return call

    def _record(self, call: ToolCall) -> None:
        if self._turn and not call.recorded:
            call.recorded = True
            self._turn.did(f"{'Refused: ' if call.refused else ''}{call.title}", self._program.log)

    def _refusal(self, error: acp.RequestError) -> Unavailable:
        if error.code == _AUTHENTICATION_REQUIRED:
            return self._not_signed_in(str(error))
        return Unavailable(f"its program reported: {error}{f' {error.data}' if error.data else ''}")

    def _not_signed_in(self, cause: str) -> Unavailable:
        if self._running.credential:
            cure = self._running.credential.cure
        elif names := self._program.settings.env:
            cure = f"Run `agentbox secret set {names[0]}`"
        else:
            cure = "Run `agentbox agent add` with --env"
        return Unavailable(f"its program is not signed in ({cause.rstrip('.')}). {cure}")
