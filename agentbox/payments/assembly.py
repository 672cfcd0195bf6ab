"""The parts that buy and sell, wired to each other."""

from agentbox.core.core import Core, Part
from agentbox.governance.gate import Gate
from agentbox.mesh.peers import Peers
from agentbox.payments.buying.fetch import Buyer
from agentbox.payments.buying.http import Sender
from agentbox.payments.buying.ledger_rail import LedgerRail
from agentbox.payments.buying.lightning_rail import LightningRail
from agentbox.payments.buying.payouts import Payouts
from agentbox.payments.buying.receipts import ReceiptSearch
from agentbox.payments.buying.reports import Reports
from agentbox.payments.buying.spending import Spending
from agentbox.payments.lightning.nwc import Wallet
from agentbox.payments.selling.account_routes import AccountRoutes
from agentbox.payments.selling.deposits import Deposits
from agentbox.payments.selling.ledger import LedgerOperations
from agentbox.payments.selling.paywall import Paywall
from agentbox.payments.selling.proxy import Proxy
from agentbox.pod.server import PodServer


class Payments:
    def __init__(self, core: Core, gate: Gate, peers: Peers, pods: PodServer) -> None:
        wallet = Wallet(core)
        sender = Sender(core)
        self.spending = spending = Spending(core, gate, peers)
        ledger_rail = LedgerRail(spending, sender)
        lightning_rail = LightningRail(spending, wallet)
        self.payouts = Payouts(peers, spending, sender, lightning_rail)

        paywall = Paywall(core, peers)
        deposits = Deposits(core, peers, wallet)
        ledger = LedgerOperations(core, peers)

        spending.look_ups += [lightning_rail.look_up, ledger_rail.look_up]
        gate.listeners.append(spending.on_approval)
        peers.listeners.append(spending.on_peers_changed)
        peers.on_removal.append(ledger.end_credit_limits)
        core.jobs.on_give_up += [spending.on_job_given_up, deposits.on_job_given_up]
        pods.resources.sell = paywall.sell
        self.parts: list[Part] = [
            wallet,
            spending,
            Buyer(core, spending, sender, ledger_rail, lightning_rail),
            self.payouts,
            Reports(core, peers, spending),
            ReceiptSearch(core, peers),
            ledger,
            paywall,
            deposits,
            Proxy(core, paywall),
            AccountRoutes(core, paywall, deposits, pods.on_sale),
        ]
