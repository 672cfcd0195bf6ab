"""The rule of the daily budgets."""

from dataclasses import dataclass

from agentbox.config.agents import AgentSettings
from agentbox.errors import Forbidden


class OverBudget(Forbidden):
    """The agent may ask its model nothing more today."""


@dataclass
class Spent:
    """By one agent in one day, as the budgets count it."""

    usd: float = 0
    unattended_usd: float = 0

    def add(self, usd: float, *, attended: bool) -> None:
        self.usd += usd
        if not attended:
            self.unattended_usd += usd


@dataclass(frozen=True)
class Budget:
    setting: str
    usd: float
    covers: str = ""

    def explain(self, name: str) -> str:
        option = "--" + self.setting.replace("_", "-")
        return (
            f"{name} has used its daily budget of ${self.usd:g}{self.covers}. It starts afresh at "
            f"00:00 UTC. To raise it: `agentbox agent set {name} {option} AMOUNT`."
        )


def spent_budget(settings: AgentSettings, spent: Spent, *, attended: bool) -> Budget | None:
    if settings.daily_budget_usd is not None and spent.usd >= settings.daily_budget_usd:
        return Budget("daily_budget_usd", settings.daily_budget_usd)
    if not attended and spent.unattended_usd >= settings.unattended_budget_usd:
        covers = " for turns that no person started"
        return Budget("unattended_budget_usd", settings.unattended_budget_usd, covers)
    return None
