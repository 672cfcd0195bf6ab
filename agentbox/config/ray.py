from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.section import BadSetting, Section

CLIENT_PORT = 10001
_OTHER_PORTS = {6379: "the port that nodes join", 8265: "the dashboard's port"}


class RaySettings(Section, frozen=True):
    """Run checks on the nodes of a Ray cluster, which needs agentbox[ray]. A node sees the
    tasks' files and can forge a verdict, so read docs/ray.md first.
    """

    address: Annotated[
        str | None,
        Meta(
            description="Ray Client's port on the head node. The secret RAY_AUTH_TOKEN holds the "
            "cluster's token.",
            examples=["ray://head.example.org:10001"],
        ),
    ] = None
    cpus_per_check: Annotated[
        int, Meta(ge=1, le=1024, description="How many of a node's CPUs each check reserves.")
    ] = 1
    checks_at_once: Annotated[
        int, Meta(ge=1, le=256, description="The most that this box asks of the cluster.")
    ] = 32

    def __post_init__(self) -> None:
        if self.address is not None:
            force_setattr(self, "address", _address(self.address.strip()))


def ray_url(host: str, port: int) -> str:
    return f"ray://[{host}]:{port}" if ":" in host else f"ray://{host}:{port}"


def _address(text: str) -> str:
    try:
        url = urlsplit(text if "://" in text else f"ray://{text}")
        host = (url.hostname or "").encode("idna").decode()
        port = CLIENT_PORT if url.port is None else url.port
        extras = url.path.strip("/") or url.query or url.fragment or "@" in url.netloc
        is_rays = url.scheme == "ray" or port in _OTHER_PORTS
        if not (is_rays and host and port) or " " in host or extras or text in ("auto", "local"):
            raise ValueError
    except ValueError:
        example = ray_url("head.example.org", CLIENT_PORT)
        raise BadSetting("address", f"must name the head node, such as {example}") from None
    if port in _OTHER_PORTS:
        usual = ray_url(host, CLIENT_PORT)
        raise BadSetting("address", f"has {_OTHER_PORTS[port]}; use Ray Client's, as in {usual}")
    return ray_url(host, port)
