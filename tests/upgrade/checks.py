"""What must hold of the released home under the current code."""

_WRITTEN_AGAIN = ("/sessions/", "/work/", "/profile/card")  # Tasks write a shared artifact again.


def losses(new, old):
    """What an answer no longer says. A later version may say more, in a list or in an object."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            (name, loss)
            for name, value in old.items()
            for loss in (losses(new[name], value) if name in new else ["is gone"])
        ]
    if isinstance(old, list) and isinstance(new, list):
        return [item for item in old if all(losses(candidate, item) for candidate in new)]
    return [] if new == old else [f"{old!r} became {new!r}"]


def assert_whole(alice, old):
    for question, answer in old.questions:
        lost = losses(alice.api(*question), answer)
        assert not lost, (question[1], lost)
    for path, before in old.documents.items():
        now = alice.read(path)
        assert now.status_code == before.status_code == 200, path
        assert now.headers["Content-Type"] == before.headers["Content-Type"], path
        if path.startswith("/sessions/"):  # An open conversation grows.
            assert not losses(now.json(), before.json()), path
        elif path == "/profile/card":  # It gains its issuer.
            assert now.content.startswith(before.content)
        else:
            assert now.content == before.content, path
        if not path.startswith(_WRITTEN_AGAIN):
            assert now.headers["ETag"] == before.headers["ETag"], path
    assert alice.activity().startswith(old.activity), "the activity log has changed"
    assert alice.get("/v1/system/audit-chain")["ok"], "the activity log's chain is broken"
