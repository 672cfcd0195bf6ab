from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import force_setattr

from agentbox.config.adapters import Slot
from agentbox.config.section import BadSetting, Section, base_url


class HarnessSettings(Section, frozen=True):
    """Kernels, memory, lessons and skills."""

    sandbox: Annotated[
        Literal["auto", "landlock", "bubblewrap", "none"],
        Meta(
            description='"auto" tries landlock, then bubblewrap. "none" lets code read your keys.'
        ),
    ] = "auto"
    memory_mb: Annotated[
        int, Meta(ge=128, le=1 << 24, description="The memory for one kernel or test run.")
    ] = 1024
    idle_timeout_s: Annotated[
        int, Meta(ge=1, le=1 << 30, description="A kernel unused for this long is shut down.")
    ] = 1800
    test_commands: Annotated[
        list[str], Meta(description="What the test commands of agents may start with.")
    ] = field(
        default_factory=lambda: [
            *("pytest", "python -m pytest", "python -m unittest"),
            *("cargo test", "go test", "npm test"),
        ]
    )
    readable: Annotated[
        list[str], Meta(description="More files and folders that kernels and tests may read.")
    ] = field(default_factory=list)
    wheelhouse: Annotated[
        str | None,
        Meta(
            description="A folder of the wheels that agents may install in their kernels.",
            examples=["~/wheels"],
        ),
    ] = None
    embedding_model: Annotated[
        str | None,
        Meta(
            description="Search memory by meaning too, with this ONNX model: a folder, or a "
            "Hugging Face name to download. Needs agentbox[semantic].",
            examples=["Xenova/all-MiniLM-L6-v2"],
        ),
    ] = None

    def __post_init__(self) -> None:
        if not all(command.split() for command in self.test_commands):
            raise BadSetting("test_commands", "must not hold an empty command")
        force_setattr(self, "readable", [_full_path("readable", path) for path in self.readable])
        if self.wheelhouse is not None:
            force_setattr(self, "wheelhouse", _full_path("wheelhouse", self.wheelhouse))


def _full_path(key: str, path: str) -> str:
    if not path.startswith(("/", "~/")) or "\0" in path:
        raise BadSetting(key, "needs a full path, which starts with / or ~/")
    return str(Path(path).expanduser())


class PrivacyFilterSettings(Section, frozen=True):
    """Secrets are always masked in logs, traces and lessons."""

    refuse_writes: Annotated[
        bool, Meta(description="Refuse an agent's write or message that holds a secret.")
    ] = True
    url: Annotated[
        str | None,
        Meta(
            description="A service whose POST /redact masks what agents write to the slots.",
            examples=["http://127.0.0.1:9092"],
        ),
    ] = None
    strict: Annotated[
        tuple[Slot, ...],
        Meta(description="The slots that refuse an agent's write while that service is down."),
    ] = ("pods", "memory")

    def __post_init__(self) -> None:
        if self.url is not None:
            force_setattr(self, "url", base_url("url", self.url).removesuffix("/redact"))


class CodeExecutionSettings(Section, frozen=True):
    """Announcements of new lessons and skills."""

    enabled: Annotated[
        bool,
        Meta(description="Write LessonDistilled and SkillVerified events to the owner's pod."),
    ] = False


class LinkedDataSettings(Section, frozen=True):
    """What the box emits as JSON-LD."""

    code_execution: CodeExecutionSettings = field(default_factory=CodeExecutionSettings)
