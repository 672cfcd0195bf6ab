"""Web Access Control."""

import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.identity.did import did
from agentbox.pod import paths
from agentbox.pod.access import wac
from tests.pod.support import JSON_LD, N3, SPARQL, TURTLE, acl, agent, n3, rule

PUBLIC, AUTHENTICATED = "acl:agentClass foaf:Agent", "acl:agentClass acl:AuthenticatedAgent"
BOTH = "accessTo default"
TRIPLE = "<#a> <#b> <#c>"
INSERT = n3(inserts="<#a> <#b> <#d>")

# The request, and the modes that it needs on the container c/ and on what is inside that.
OPERATIONS = [
    ("GET", "doc", "", None, "", "R"),
    ("HEAD", "doc", "", None, "", "R"),
    ("GET", "sub/", "", None, "", "R"),
    ("GET", "", "", None, "R", ""),
    ("GET", "doc.meta", "", None, "", "R"),
    ("PUT", "doc.meta", "", TURTLE, "", "W"),
    ("GET", "doc.acl", "", None, "", "C"),
    ("GET", ".acl", "", None, "C", ""),
    ("PATCH", ".acl", INSERT, N3, "C", ""),
    ("PATCH", "doc", INSERT, N3, "", "A"),
    ("PATCH", "doc", n3(where="?x <#b> <#c>", inserts="?x <#b> 1"), N3, "", "RA"),
    ("PATCH", "doc", n3(deletes=TRIPLE), N3, "", "RW"),
    ("PATCH", "doc", f"INSERT DATA {{ {TRIPLE} }}", SPARQL, "", "A"),
    ("PATCH", "doc", f"DELETE DATA {{ {TRIPLE} }}", SPARQL, "", "RW"),
    ("PATCH", "", INSERT, N3, "A", ""),
    ("PUT", "doc", "", TURTLE, "", "W"),
    ("POST", "", "", TURTLE, "A", ""),
    ("POST", "sub/", "", TURTLE, "", "A"),
    ("PUT", "new1", "", TURTLE, "A", "W"),
    ("PUT", "new2/", "", TURTLE, "A", "W"),
    ("PUT", "new3/deeper/doc", "", TURTLE, "A", "W"),
    ("PATCH", "new4", INSERT, N3, "A", "A"),
    ("PATCH", "new5/doc", INSERT, N3, "A", "A"),
    ("DELETE", "doc", "", None, "W", "W"),
    ("DELETE", "empty/", "", None, "W", "RW"),
]
GRANTS = ["", "R", "A", "W", "C", "RA", "RW", "RAC"]


def holds(granted, needed):
    return set(needed) <= set(granted.replace("W", "WA"))


def check_operations(pod, folder, caller, on_container, inside, *, inherited):
    for method, path, body, media_type, container_needs, inside_needs in OPERATIONS:
        if not inherited and path.removesuffix(".acl").removesuffix(".meta") not in ("doc", ""):
            continue
        status = pod.send(method, folder + path, body, media_type, by=caller).status_code
        if not (holds(on_container, container_needs) and holds(inside, inside_needs)):
            assert status == (403 if caller else 401), (method, path)
        elif (method, path) in [("GET", "doc.meta"), ("GET", "doc.acl" if inherited else None)]:
            assert status == 404, (method, path)
        else:
            assert status in (200, 201, 204), (method, path)


def fill(pod, folder):
    pod.store(f"{folder}doc", f"{TRIPLE} .")
    pod.store(f"{folder}sub/")
    pod.store(f"{folder}empty/")


@pytest.mark.parametrize(("on_container", "inside"), list(product(GRANTS, GRANTS)))
@pytest.mark.parametrize("inherited", [True, False], ids=["default", "accessTo"])
def test_each_method_needs_its_modes(shared, folder, bob, on_container, inside, inherited):
    fill(shared, folder)
    # With an ACL of its own, the document must ignore whatever its container hands down.
    handed_down = rule(agent(bob), inside if inherited else "RWC", "default")
    shared.share(folder, rule(agent(bob), on_container), handed_down)
    if not inherited:
        shared.share(f"{folder}doc", rule(agent(bob), inside))

    check_operations(shared, folder, bob, on_container, inside, inherited=inherited)


@pytest.mark.parametrize("modes", ["R", "A", "W", "C"])
@pytest.mark.parametrize("who", ["public", "authenticated", "group", "webid", "another agent"])
@pytest.mark.parametrize("signed", [True, False])
def test_each_kind_of_subject_admits_just_its_callers(shared, folder, bob, who, modes, signed):
    fill(shared, folder)
    member = "<http://www.w3.org/2006/vcard/ns#hasMember>"
    shared.store(f"{folder}groups", f"<#team> {member} <{did(bob.pubkey)}> .")
    subject = {
        "public": PUBLIC,
        "authenticated": AUTHENTICATED,
        "group": "acl:agentGroup <groups#team>",
        "webid": f"acl:agent <{shared.box.url}/pods/{bob.pubkey}/profile/card#me>",
        "another agent": f"acl:agent <{did('a' * 64)}>; acl:agentGroup <groups#others>",
    }[who]
    shared.share(folder, rule(subject, modes, BOTH))
    held = modes if who == "public" or (signed and who != "another agent") else ""

    check_operations(shared, folder, bob if signed else None, held, held, inherited=True)


def test_leaving_a_group_ends_access_at_the_next_request(shared, folder, bob):
    member = f"<#team> <http://www.w3.org/2006/vcard/ns#hasMember> <{did(bob.pubkey)}>"
    shared.store(f"{folder}groups", f"{member} .")
    shared.share(folder, rule("acl:agentGroup <groups#team>", "R"))
    assert shared.get(folder, by=bob).status_code == 200

    shared.patch(f"{folder}groups", n3(deletes=member))
    assert shared.get(folder, by=bob).status_code == 403


def test_the_nearest_acl_decides_alone_until_it_is_deleted(shared, folder, bob):
    shared.store(path := f"{folder}a/b/doc")
    shared.share(folder, rule(agent(bob), "R", BOTH))
    shared.share(f"{folder}a/")
    assert shared.get(path, by=bob).status_code == 403

    shared.delete(f"{folder}a/.acl")
    assert shared.get(path, by=bob).status_code == 200


def test_a_flat_sidecar_governs_a_containers_members_but_not_the_container(shared, folder, bob):
    shared.store(f"{folder}kg/doc")
    shared.store(f"{folder}kg.acl", acl("<kg/>", rule(agent(bob), "R", BOTH)))
    assert [shared.get(folder + p, by=bob).status_code for p in ("kg/", "kg/doc")] == [403, 200]

    shared.share(f"{folder}kg/")
    assert shared.get(f"{folder}kg/doc", by=bob).status_code == 403


@pytest.mark.parametrize(
    "fault",
    [
        ("a acl:Authorization;", ""),
        ("<./>", "<../>"),
        ("<./>", "<https://elsewhere.example/>"),
        ("acl:mode", "acl:condition [ acl:client <urn:app> ]; acl:mode"),
    ],
)
def test_a_rule_that_does_not_apply_grants_nothing(shared, folder, fault):
    shared.store(f"{folder}.acl", acl("<./>", rule(PUBLIC, "R", BOTH)).replace(*fault))

    assert [shared.get(folder + p, by=None).status_code for p in ("", "doc")] == [401, 401]


def test_without_read_a_caller_cannot_tell_what_exists(shared, folder, bob):
    fill(shared, folder)
    shared.store(f"{folder}sub/doc")
    shared.share(folder, rule(agent(bob), "WC", BOTH))

    for method, path in [("GET", "doc"), ("GET", "no"), ("DELETE", "no"), ("DELETE", "sub/")]:
        assert shared.send(method, folder + path, by=bob).status_code == 403
    refusal = shared.get(f"{folder}no", by=None)
    assert (refusal.status_code, "Nostr" in refusal.headers["WWW-Authenticate"]) == (401, True)


def test_wac_allow_gives_the_callers_modes_and_the_publics(shared, folder, bob):
    shared.share(folder, rule(agent(bob), "W"), rule(PUBLIC, "R"))

    assert [shared.get(folder, by=key).headers["WAC-Allow"] for key in (bob, None)] == [
        'user="read write append",public="read"',
        'user="read",public="read"',
    ]


@pytest.mark.parametrize("in_one_rule", [True, False])
def test_rules_that_name_origins_shut_out_other_apps(shared, folder, bob, carol, in_one_rule):
    app = "acl:origin <https://app.example>"
    subjects = [f"{agent(bob)}; {app}"] if in_one_rule else [agent(bob), app]
    shared.share(folder, *(rule(subject, "RW") for subject in subjects), rule(PUBLIC, "A"))

    def status(key, **origin):
        return shared.get(folder, by=key, **origin).status_code

    assert status(bob, Origin="https://app.example") == 200
    assert status(bob) == status(bob, Origin=shared.box.url) == 200
    assert status(bob, Origin="https://other.example") == 403
    assert status(carol, Origin="https://app.example") == 403
    assert shared.post(folder, by=bob, Origin="https://other.example").status_code == 201


@pytest.mark.parametrize(
    ("body", "media_type", "status"),
    [
        ("<#broken", TURTLE, 400),
        ("{", JSON_LD, 400),
        ("", "text/plain", 415),
        ('{"@context": "https://example.org/unknown"}', JSON_LD, 422),
        pytest.param("#" * 70_000, TURTLE, 413, id="too large"),
    ],
)
def test_an_acl_that_cannot_be_read_leaves_the_old_rules(shared, folder, body, media_type, status):
    shared.share(folder, rule(PUBLIC, "R"))

    assert shared.put(f"{folder}.acl", body, media_type).status_code == status
    assert shared.get(folder, by=None).status_code == 200


def test_the_owner_can_repair_an_acl_that_leaves_them_out(pod, bob):
    assert pod.put("/.acl", "").status_code == 422
    pod.store("/.acl", acl("<./>", rule(agent(bob), "RWC", BOTH)))
    assert pod.get("/").status_code == 403

    pod.share("/")
    assert [pod.get("/").status_code, pod.get("/", by=bob).status_code] == [200, 403]


def test_a_new_pod_is_its_owners_and_the_operators_and_strangers_get_none(pod, bob):
    assistant = pod.box.agent()
    theirs, nobodys = (f"{pod.box.url}/pods/{key.pubkey}/" for key in (assistant, bob))

    assert pod.put(f"{theirs}doc", by=assistant).status_code == 201
    assert pod.get(f"{theirs}doc").status_code == 200
    assert pod.get("/", by=assistant).status_code == pod.get(theirs, by=bob).status_code == 403
    assert pod.put(f"{nobodys}.acl", by=bob).status_code == 403


def delegate(pod, container, key, *modes, **options):
    asked = {"agent": did(key.pubkey), "modes": [f"acl:{mode}" for mode in modes]}
    return pod.put(f"{container}.acl", json.dumps({"@delegation": asked}), JSON_LD, **options)


def test_a_delegation_is_stored_as_the_expansion_that_peers_expect(pod, bob):
    def authorization(name, key, *modes):
        return {
            "@id": name,
            "@type": "acl:Authorization",
            "acl:agent": {"@id": did(key.pubkey)},
            "acl:accessTo": {"@id": "/kg/"},
            "acl:default": {"@id": "/kg/"},
            "acl:mode": [{"@id": f"acl:{mode}"} for mode in modes],
        }

    answer = delegate(pod, "/kg/", bob, "Read", "Append", "Control")

    assert (answer.status_code, answer.json()) == (201, {"status": "ok"})
    assert pod.get("/kg/.acl").json()["@graph"] == [
        authorization("#owner", pod.box.operator, "Read", "Write", "Control"),
        authorization("#delegate", bob, "Read", "Append"),
    ]
    pod.store("/kg/.acl", pod.get("/kg/.acl", Accept=TURTLE).text)
    assert pod.post("/kg/", by=bob).status_code == 201
    assert delegate(pod, "/kg/", bob, "Write", by=bob).status_code == 403


def test_delegating_to_one_agent_never_changes_anothers_access(shared, folder, bob, carol):
    def readers():
        callers = {"bob": bob, "carol": carol, "operator": shared.box.operator}
        return {name for name, key in callers.items() if shared.get(path, by=key).is_success}

    shared.store(path := f"{folder}kg/doc")
    shared.share(folder, rule(agent(carol), "R", "default"))
    delegate(shared, f"{folder}kg/", bob, "Read")
    assert readers() == {"bob", "carol", "operator"}
    delegate(shared, f"{folder}kg/", carol)
    delegate(shared, f"{folder}kg/", shared.box.operator)
    assert readers() == {"bob", "operator"}


@pytest.mark.parametrize(
    "asked",
    [{}, [], {"agent": "https://a.example/#me"}, {"agent": did("b" * 64), "modes": ["Read"]}],
)
def test_a_malformed_delegation_is_refused(shared, folder, asked):
    body = json.dumps({"@delegation": asked})

    assert shared.put(f"{folder}.acl", body, "application/json").status_code == 422


PATHS = st.from_regex(r"(/[ab]){0,3}/[ab]?", fullmatch=True)
RULES = st.builds(
    wac.Rule,
    st.just("r"),
    st.frozensets(st.sampled_from(wac.MODES), min_size=1),
    st.booleans(),
    st.booleans(),
    st.frozensets(st.sampled_from("xy")),
)


@given(st.dictionaries(PATHS, st.lists(RULES, max_size=3)), PATHS)
def test_the_decision_equals_a_literal_reading_of_the_lookup_order(acls, path):
    folders = [path[: n + 1] for n in reversed(range(len(path) - 1)) if path[n] == "/"]
    order = [path, *(form for folder in folders for form in (folder, folder[:-1]))]
    nearest = next((candidate for candidate in order if candidate in acls), None)
    expected = {
        mode
        for found in acls.get(nearest, [])
        if "x" in found.agents and (found.access_to if nearest == path else found.default)
        for mode in [*found.modes, *(["Append"] if "Write" in found.modes else [])]
    }
    sidecars = {subject + paths.ACL: rules for subject, rules in acls.items()}

    assert wac.allowed(wac.effective_rules(sidecars, path), wac.Caller("x")) == expected
