from agentbox.config.section import Section


class RelaySettings(Section, frozen=True):
    """The Nostr relay."""
