from agentbox.config.section import Section


class PodSettings(Section, frozen=True):
    """The Solid pods."""
