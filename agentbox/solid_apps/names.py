"""The provider's addresses. Each of the box's URLs is an issuer, for the WebID under that URL."""

from agentbox.pod import paths

DISCOVERY = "/.well-known/openid-configuration"
KEYS = "/oidc/keys"
REGISTER = "/oidc/register"
AUTHORIZE = "/oidc/authorize"
WAIT = "/oidc/wait/"
TOKEN = "/oidc/token"
REVOKE = "/oidc/revoke"
LOG_OUT = "/oidc/logout"


def issuer(base: str) -> str:
    return f"{base}/"


def webid(base: str, operator: str) -> str:
    return f"{base}/pods/{operator}{paths.WEBID}"
