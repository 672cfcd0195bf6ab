from agentbox.config.section import Section


class HarnessSettings(Section, frozen=True):
    """Kernels, memory, lessons and skills."""


class PrivacyFilterSettings(Section, frozen=True):
    """What the privacy filter masks and refuses."""


class LinkedDataSettings(Section, frozen=True):
    """What the box emits as JSON-LD."""
