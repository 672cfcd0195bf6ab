"""Bringing the operator's key in, and taking a copy out."""

from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.terminal import new_password, read_password, read_secret
from agentbox.home import Home
from agentbox.identity.did import did
from agentbox.identity.keystore import KeyStore, parse_secret
from agentbox.nostr.nip19 import npub

commands = Group()
key = commands.group("key", "Import or export the operator's key.")


@key.reports("import")
def import_() -> Report:
    """Make an existing key the operator's, before the first `up`.

    Standard input gives an nsec, 64 hex digits, or an ncryptsec with its password on a second line.
    """
    secret = parse_secret(read_secret("Secret key"), read_password)
    home = Home.default()
    with home.held():
        KeyStore(home).ensure_operator(secret)
    text = f"The operator is {npub(secret.pubkey)}. Start the box with `agentbox up`."
    return Report({"operator": did(secret.pubkey)}, text)


@key.reports("export")
def export() -> Report:
    """Print the operator's key, encrypted (NIP-49) under a password from standard input."""
    from agentbox.nostr import nip49

    secret = KeyStore(Home.default()).operator
    ncryptsec = nip49.encrypt(secret, new_password())
    return Report({"operator": did(secret.pubkey), "ncryptsec": ncryptsec}, ncryptsec)
