from hypothesis import given
from hypothesis import strategies as st

from agentbox.errors import Forbidden
from agentbox.identity.rights import Grant, Right, Role, decide

KEY = "a" * 64
TIMES = st.none() | st.integers(1, 20)
GRANTS = st.builds(
    Grant,
    key=st.just(KEY),
    role=st.sampled_from(Role),
    issued_at=st.just(0),
    expires_at=TIMES,
    revoked_at=TIMES,
)


@given(st.lists(GRANTS, max_size=4), st.sampled_from(Right), st.integers(1, 20))
def test_a_right_needs_a_live_grant_of_a_fitting_role_and_no_ban(grants, right, now):
    live = {g.role for g in grants if not g.revoked_at and (not g.expires_at or now < g.expires_at)}
    allowed = Role.BANNED not in live and bool(live & set(right.roles))
    assert isinstance(decide(KEY, grants, right, now), Forbidden) != allowed


def test_membership_gives_the_relay_and_nothing_more():
    member = [Grant(key=KEY, role=Role.MEMBER, issued_at=0)]
    assert [r for r in Right if isinstance(decide(KEY, member, r, 1), Grant)] == [Right.RELAY]
