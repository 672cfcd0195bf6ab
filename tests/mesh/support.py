"""Boxes that know one another."""

from agentbox.api.mesh import AddPeer, GetCard, ListInbox, ListPeers, Send
from tests.support.box import eventually

CLIENT = '[federation]\nmode = "client"\n'


def enrol(**boxes):
    """Give each box the cards of the others, under the names that they have here."""
    cards = {alias: box.call(GetCard()) for alias, box in boxes.items()}
    for name, box in boxes.items():
        for alias in cards.keys() - {name}:
            box.call(AddPeer(alias, cards[alias]))


def connect(**boxes):
    enrol(**boxes)
    for name, box in boxes.items():
        for alias in boxes.keys() - {name}:
            eventually(lambda: peer(box, alias).state == "up")  # noqa: B023


def peer(box, alias):
    return next(known for known in box.call(ListPeers()) if known.alias == alias)


def send(box, to, body, credential=None, **options):
    """Waits for the verdict."""
    return box.call(Send(to, body, **{"wait": 20, **options}), credential)


def inbox(box, credential=None):
    found = []
    while page := box.call(ListInbox(1000, found[-1].seq if found else 0), credential):
        found += page
    return found


def texts(box):
    return [mail.text for mail in inbox(box)]
