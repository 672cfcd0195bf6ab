"""The timed jobs that find out what became of a payment or a deposit."""

import time

from agentbox.jobs.job import Job

SHORTEST_WAIT_SECONDS = 2
LONGEST_WAIT_SECONDS = 1200


class LookUp(Job, frozen=True):
    @property
    def waits_for_resume(self) -> bool:
        return False  # It spends nothing, and it brings a restored box's books up to date.


class LookUpPayment(LookUp, frozen=True):
    kind = "look-up-payment"
    seq: int

    @property
    def subject(self) -> str:
        return str(self.seq)


class LookUpDeposit(LookUp, frozen=True):
    kind = "look-up-deposit"
    payment_hash: str

    @property
    def subject(self) -> str:
        return self.payment_hash


def next_look_up(created_at: int) -> float:
    """The older something is, the less often it is looked up."""
    now = time.time()
    wait = max(SHORTEST_WAIT_SECONDS, (now - created_at) / 8)
    return now + min(wait, LONGEST_WAIT_SECONDS)
