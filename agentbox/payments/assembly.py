"""The parts that buy and sell, wired to each other."""

from agentbox.core.core import Core, Part
from agentbox.governance.gate import Gate
from agentbox.mesh.peers import Peers
from agentbox.payments.buying.fetch import Buyer
from agentbox.payments.buying.http import Sender
from agentbox.payments.buying.lightning_rail import Lightning
from agentbox.payments.buying.payouts import Payouts
from agentbox.payments.buying.reports import Reports
from agentbox.payments.buying.spending import Purse
from agentbox.payments.lightning.nwc import Wallet
from agentbox.payments.look_ups import Upkeep
from agentbox.payments.selling.account_routes import Counter
from agentbox.payments.selling.deposits import Deposits
from agentbox.payments.selling.ledger import Accounts
from agentbox.payments.selling.paywall import Till
from agentbox.payments.selling.proxy import Shop
from agentbox.pod.server import PodServer


class Payments:
    def __init__(self, core: Core, gate: Gate, peers: Peers, pods: PodServer) -> None:
        purse, sender, wallet = Purse(core, gate, peers), Sender(core), Wallet(core)
        lightning = Lightning(purse, wallet)
        self.payouts = Payouts(core, peers, purse, sender, lightning)

        till, deposits = Till(core, peers), Deposits(core, peers, wallet)
        pods.resources.sell = till.sell
        self.parts: list[Part] = [
            wallet,
            Buyer(core, purse, sender, lightning),
            self.payouts,
            Reports(core, peers, purse),
            Accounts(core, peers),
            Shop(core, till),
            Counter(core, till, deposits, pods.on_sale),
            Upkeep(core, purse, till, deposits),
        ]
