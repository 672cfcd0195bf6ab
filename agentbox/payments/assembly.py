"""The parts that buy and sell, wired to each other."""

from agentbox.governance.gate import Gate
from agentbox.mesh.peers import Peers
from agentbox.payments.buyer import Buyer
from agentbox.payments.counter import Counter
from agentbox.payments.deposits import Deposits
from agentbox.payments.ledger import Accounts
from agentbox.payments.lightning import Lightning
from agentbox.payments.payouts import Payouts
from agentbox.payments.purse import Purse
from agentbox.payments.reports import Reports
from agentbox.payments.sending import Sender
from agentbox.payments.shop import Shop
from agentbox.payments.till import Till
from agentbox.payments.upkeep import Upkeep
from agentbox.payments.wallet import Wallet
from agentbox.pod.server import PodServer
from agentbox.runtime.core import Core, Part


def payment_parts(core: Core, gate: Gate, peers: Peers, pods: PodServer) -> list[Part]:
    purse, sender, wallet = Purse(core, gate, peers), Sender(core), Wallet(core)
    lightning = Lightning(purse, wallet)
    Buyer(core, purse, sender, lightning)
    Payouts(core, peers, purse, sender, lightning)
    Reports(core, peers, purse)

    till, deposits = Till(core, peers), Deposits(core, peers, wallet)
    Accounts(core, peers)
    pods.resources.sell = till.sell
    return [
        Shop(core, till),
        Counter(core, till, deposits, pods.on_sale),
        Upkeep(core, purse, till, deposits),
    ]
