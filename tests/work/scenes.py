"""Records signed by hand, as another implementation or a dishonest party would sign them."""

import time
from hashlib import sha256

from agentbox.api import work_records as wire
from agentbox.nostr.keys import SecretKey
from agentbox.work.model import records

ROLES = (
    "requester",
    "coordinator",
    "matcher",
    "worker",
    "rival",
    "verifier",
    "attestor",
    "stranger",
)
KEYS = {role: SecretKey(sha256(role.encode()).digest()) for role in ROLES}
KEY = {role: key.pubkey for role, key in KEYS.items()}
PATCH = wire.Artifact(sha256=sha256(b"patch").hexdigest(), size=5, role="patch")
SPACE = records.space_address(KEY["requester"], "guild")


class Scene:
    """One task. Each method signs a record as the role that should, unless `by` names another."""

    def __init__(self, domain="python", **policy):
        self.records = []
        terms = wire.Policy(
            coordinator=KEY["coordinator"],
            workers=(KEY["worker"], KEY["rival"]),
            matchers=(KEY["matcher"],),
            attestors=(KEY["attestor"],),
            **{"checks": (wire.Check(name="pytest", verifier=KEY["verifier"]),), **policy},
        )
        body = wire.Task(space=SPACE, title="Fix it", domain=domain, reward_sats=5, policy=terms)
        self.task = self.sign("requester", body)

    def sign(self, role, body):
        self.records.append(record := records.sign(KEYS[role], body))
        return record

    def say(self, role, kind, **fields):
        return self.sign(role, kind(task=self.task.id, **fields))

    def assign(self, attempt=1, to="worker", by="coordinator", **fields):
        return self.say(by, wire.Assignment, worker=KEY[to], attempt=attempt, **fields)

    def complete(self, assignment, by="worker"):
        fields = {"assignment": assignment.id, "artifacts": (PATCH,)}
        return self.say(by, wire.Result, outcome="completed", **fields)

    def check(self, result, verdict="passed", by="verifier", checked=(PATCH.sha256,)):
        fields = {"check": "pytest", "verdict": verdict, "reason": "", "checked": checked}
        return self.say(by, wire.Verification, result=result.id, **fields)

    def decide(self, ruling, result, *checks, by="requester", **fields):
        fields |= {"assignment": result.body.assignment, "result": result.id}
        ids = tuple(check.id for check in checks)
        return self.say(by, wire.Decision, ruling=ruling, verifications=ids, **fields)

    def stamp(self, *checks, by="attestor", subject="worker", assessment="verified"):
        fields = {"subject": KEY[subject], "domain": self.task.body.domain}
        ids = tuple(check.id for check in checks)
        return self.say(by, wire.Stamp, assessment=assessment, verifications=ids, **fields)

    def delegate(self, by="requester", **terms):
        usual = {"space": SPACE, "delegate": KEY["stranger"], "until": int(time.time()) + 99}
        return self.sign(by, wire.Delegation(**usual | {"permissions": ("task.accept",)} | terms))

    def to_the_end(self):
        self.result = self.complete(self.assign())
        self.passed = self.check(self.result)
        self.accepted = self.decide("accept", self.result, self.passed)
        self.stamped = self.stamp(self.passed)
        return self
