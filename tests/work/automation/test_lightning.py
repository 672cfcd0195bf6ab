from agentbox.api.payments import GetBalance
from agentbox.api.work_evidence import LabelWorker
from agentbox.api.work_spaces import SetSpace
from tests.mesh.support import CLIENT, connect
from tests.payments.lightning import OPEN_RELAY, Network
from tests.support.long import long
from tests.work.support import QUICK_CHECK, RIGHT, SPENDING, join, post_repo, scripted, steps, until


@long
def test_a_reward_is_paid_to_the_invoice_of_a_worker_that_asks_for_lightning(start_box, repo):
    network = Network(start_box(OPEN_RELAY).relay)
    alice = start_box(CLIENT + QUICK_CHECK + SPENDING)
    bob = start_box(CLIENT + "[work]\ninvoice_rewards = true\n")
    wallets = network.wallet(alice), network.wallet(bob, sats=0)
    coder = scripted(bob, "coder", RIGHT)
    connect(alice=alice, bob=bob)
    alice.call(SetSpace("guild", workers=("bob/coder",)))
    join(bob, "alice/guild")
    alice.call(LabelWorker("bob/coder", "python"))
    found = until(alice, post_repo(alice, repo, space="guild", reward_sats=21), step="settlement")

    assert "lightning" in steps(found, "settlement")[0].text
    assert (wallets[1].msat, alice.call(GetBalance(key=coder.pubkey)).balance_sats) == (21_000, 0)
    for wallet in wallets:
        wallet.socket.close()
