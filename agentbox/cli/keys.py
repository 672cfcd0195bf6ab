"""Bringing the operator's key in, and taking a copy out."""

import typer

from agentbox.cli.shared.terminal import AsJson, new_password, read_password, read_secret, report
from agentbox.home import Home
from agentbox.identity.did import did
from agentbox.identity.keystore import KeyStore, parse_secret
from agentbox.nostr.nip19 import npub

commands = typer.Typer()
key = typer.Typer(no_args_is_help=True)
commands.add_typer(key, name="key", help="Import or export the operator's key.")


@key.command("import")
def import_(as_json: AsJson = False) -> None:
    """Make an existing key the operator's, before the first `up`.

    Standard input gives an nsec, 64 hex digits, or an ncryptsec with its password on a second line.
    """
    secret = parse_secret(read_secret("Secret key"), read_password)
    with (home := Home.default()).held():
        KeyStore(home).ensure_operator(secret)
    text = f"The operator is {npub(secret.pubkey)}. Start the box with `agentbox up`."
    report({"operator": did(secret.pubkey)}, text, as_json=as_json)


@key.command()
def export(as_json: AsJson = False) -> None:
    """Print the operator's key, encrypted (NIP-49) under a password from standard input."""
    from agentbox.nostr import nip49

    secret = KeyStore(Home.default()).operator
    ncryptsec = nip49.encrypt(secret, new_password())
    report({"operator": did(secret.pubkey), "ncryptsec": ncryptsec}, ncryptsec, as_json=as_json)
