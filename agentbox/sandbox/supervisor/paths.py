"""The paths that any program needs, and that hold nothing of the user's."""

import sys
from pathlib import Path

import agentbox

PACKAGE = Path(agentbox.__path__[0])

_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
# fmt: off
_SETTINGS = (
    "alternatives", "bash.bashrc", "fonts", "group", "ld.so.cache", "localtime", "locale.alias",
    "matplotlibrc", "mime.types", "nsswitch.conf", "passwd", "ssl/openssl.cnf", "timezone",
)
_NETWORK_SETTINGS = (
    "ca-certificates", "crypto-policies", "gai.conf", "host.conf", "hosts", "pki/ca-trust",
    "pki/tls/cert.pem", "pki/tls/certs", "protocols", "resolv.conf", "services", "ssl/cert.pem",
    "ssl/certs",
)
_HARDWARE = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu")
# fmt: on


def site_folders() -> list[str]:
    """Where the box's packages are. The rest of `sys.path` may be the user's own project."""
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]


def runtime_paths(*, network: bool) -> list[str]:
    system = [f"{root}/{name}" for root in ("", "/usr", "/usr/local") for name in _FOLDERS]
    settings = [f"/etc/{name}" for name in _SETTINGS + (_NETWORK_SETTINGS if network else ())]
    settings += map(str, [*Path("/etc").glob("*-release"), *Path("/etc").glob("*_version")])
    # Not the whole prefix, which may be a project or ~/.local.
    python = [
        f"{prefix}/{name}"
        for prefix in (sys.prefix, sys.base_prefix)
        for name in ("bin", "lib", "lib64", "ssl", "pyvenv.cfg")
    ]
    ours = [sys.executable, str(PACKAGE), *site_folders()]
    return [*system, "/nix/store", *settings, *_HARDWARE, *python, *ours]
