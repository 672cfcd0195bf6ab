from typing import Annotated, Literal, get_args

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.agents import VARIABLE_NAME, VARIABLE_NAME_RULE
from agentbox.config.section import BadSetting, Section, base_url

Slot = Literal["beads", "pods", "memory", "events", "orchestrator"]
SLOTS: tuple[Slot, ...] = get_args(Slot)
Implementation = Literal["local", "external", "off"]


class AdapterSettings(Section, frozen=True):
    """Where each slot works: "local", "external" or "off". Switching copies no old data, and
    "external" needs federation.mode = "client".
    """

    beads: Annotated[Implementation, Meta(description="What /v1/beads keeps.")] = "local"
    pods: Annotated[Implementation, Meta(description="The documents in the pods.")] = "local"
    memory: Annotated[Implementation, Meta(description="The agents' memory.")] = "local"
    events: Annotated[
        Implementation, Meta(description='"external" copies the activity log, which stays here.')
    ] = "local"
    orchestrator: Annotated[
        Implementation, Meta(description="Where the agents' models and programs run.")
    ] = "local"
    external_url: Annotated[
        str | None,
        Meta(
            description="The box behind the external slots. Its operator runs `agentbox tenant "
            "add` with the key of this box's operator.",
            examples=["https://big-box.example.org"],
        ),
    ] = None
    solid_url: Annotated[
        str | None,
        Meta(
            description="Keep external pods in this container on a Solid server instead.",
            examples=["https://solid.example.org/me/agentbox"],
        ),
    ] = None
    solid_issuer: Annotated[
        str | None,
        Meta(
            description="Log in here with the secrets SOLID_CLIENT_ID and SOLID_CLIENT_SECRET. "
            "Without it, the operator's key signs each request with NIP-98.",
            examples=["https://solid.example.org"],
        ),
    ] = None
    postgres_secret: Annotated[
        str | None,
        Meta(
            description="Keep external memory in PostgreSQL instead. This names the secret that "
            "holds its postgresql:// URL. Needs agentbox[postgres].",
            examples=["POSTGRES_URL"],
        ),
    ] = None

    def __post_init__(self) -> None:
        for key in ("external_url", "solid_url", "solid_issuer"):
            if (url := getattr(self, key)) is not None:
                force_setattr(self, key, base_url(key, url))
        if self.postgres_secret is not None and not VARIABLE_NAME.fullmatch(self.postgres_secret):
            raise BadSetting("postgres_secret", f"is a name, not the URL: {VARIABLE_NAME_RULE}")
        others = {"pods": "solid_url", "memory": "postgres_secret"}
        for slot in self.external:
            keys = ["external_url", *([others[slot]] if slot in others else [])]
            if not any(getattr(self, key) for key in keys):
                needed = " or ".join(f"adapters.{key}" for key in keys)
                raise BadSetting(slot, f'can be "external" only once {needed} is set')

    def of(self, slot: Slot) -> Implementation:
        implementation: Implementation = getattr(self, slot)
        return implementation

    @property
    def external(self) -> list[Slot]:
        return [slot for slot in SLOTS if self.of(slot) == "external"]
