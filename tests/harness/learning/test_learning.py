import msgspec
import pytest
import rdflib

from agentbox.api import harness_learning as api
from agentbox.api.harness import GetTrace
from agentbox.errors import NotFound, Unprocessable
from agentbox.harness.learning import find_repairs, skill_checks
from agentbox.identity.urn import Urn
from tests.harness.support import API_KEY
from tests.support.box import eventually

EX = rdflib.Namespace("https://narrativegoldmine.com/ns/")
SLUG = '''import re

def slug(text: str) -> str:
    """Turn a title into a URL path segment."""
    return re.compile(r"\\W+").sub("-", text.lower()).strip("-")
'''


def skill(**changes):
    fields = {
        "name": "slug",
        "body_python": SLUG,
        "assertions": ["assert slug('') == ''", "slug('a b') == 'a-b'"],
        "examples": [api.Example("slug('Hi there!')", '"hi-there"'), api.Example("'A'", "'a'")],
    }
    return api.StoreSkill(**fields | changes)


def announced(agent, kind, link, urn):
    """Whether an independent JSON-LD parser finds this event in the agent's pod."""
    box, graph = agent.box, rdflib.Graph()
    listing = box.http("GET", f"/pods/{agent.key.pubkey}/events/code/", agent.key)
    if listing.status_code != 200:
        return None
    media_type = listing.headers["Content-Type"].partition(";")[0]
    container = rdflib.Graph().parse(
        data=listing.text, format=media_type, publicID=str(listing.url)
    )
    for url in container.objects(None, rdflib.URIRef("http://www.w3.org/ns/ldp#contains")):
        graph.parse(data=box.http("GET", str(url), agent.key).text, format="json-ld")
    event = graph.value(predicate=EX[link], object=rdflib.URIRef(Urn.parse(urn).iri))
    return event and (event, rdflib.RDF.type, EX[kind]) in graph


def test_a_repair_becomes_a_lesson_that_returns_with_the_next_similar_error(agent, other):
    failed = agent.cell("price = int('1,200')")
    worked = agent.cell("price = int('1,200'.replace(',', ''))")

    (advice,) = agent.cell("int('3,450')", session="later").lessons
    assert advice.rule.endswith("this worked: price = int('1,200'.replace(',', ''))")
    lesson = agent(api.GetLesson(advice.lesson_urn))
    assert lesson.evidence_traces == [failed.trace_urn, worked.trace_urn]
    assert agent.cell("[][0]").lessons == other.cell("int('3,450')").lessons == []
    eventually(lambda: announced(agent, "LessonDistilled", "lesson_urn", lesson.lesson_urn))


@pytest.mark.parametrize(
    ("failed", "between", "worked", "added"),
    [
        ("math.sqrt(2)", [], "import math\nmath.sqrt(2)", ["import math"]),
        ("math.sqrt(2)", ["import math"], "math.sqrt(2)", ["import math"]),
        ("d['id'] + total", [], "d['key'] + total", ["d['key'] + total"]),
        ("flaky()", [], "flaky()", []),
        ("a = 1\nb = a / 0", [], "a = 1", []),
        ("open('x').read()", [], "print(2 + 2)", []),
        ("print(missing)", [], "print(other)", []),
    ],
)
def test_only_the_same_work_made_to_run_is_a_repair(failed, between, worked, added):
    assert find_repairs.repair_lines(failed, between, worked) == added


def test_a_repair_that_fails_the_same_way_contradicts_its_lesson(agent):
    agent.cell("zero = 0\nshare = 10 / zero")
    agent.cell("zero = 0\nzero = zero or 1\nshare = 10 / zero")
    agent.cell("zero = zero or 1\nshare = zero / 0")
    (lesson,) = agent(api.SearchLessons("ZeroDivisionError"))
    assert (lesson.confidence, lesson.contradiction_count) == (0.5, 1)


def test_a_lesson_about_one_name_does_not_answer_another(agent):
    agent.cell("decimal.Decimal(1)")
    agent.cell("import decimal\ndecimal.Decimal(1)\ndel decimal")
    assert agent.cell("fractions.Fraction(1)").lessons == []
    assert "import decimal" in agent.cell("decimal.getcontext()").lessons[0].rule


def test_a_submitted_lesson_needs_real_traces_and_fades_with_contradiction(agent, other):
    trace = agent.cell("{}['id']").trace_urn
    rule = f"Rows may lack an id, so use .get; the key is {API_KEY}"
    for cited in (trace + "0", other.cell("1").trace_urn):
        with pytest.raises(NotFound, match="You have no trace"):
            agent(api.SubmitLesson(rule, [cited]))
    lesson = agent(api.SubmitLesson(rule, [trace]))
    assert lesson.rule.endswith("the key is [SECRET]")
    assert [advice.rule for advice in agent.cell("dict(a=1)['id']").lessons] == [lesson.rule]

    traces = [agent.cell("pass").trace_urn for _ in range(4)]
    states = [agent(api.ContradictLesson(lesson.lesson_urn, t)) for t in [traces[0], *traces]]
    assert [state.confidence for state in states] == [0.5, 0.5, 0.4, 0.3, 0.2]
    assert [state.active for state in states] == [True] * 4 + [False]
    assert not agent(api.SubmitLesson(rule, [trace])).active
    assert agent.cell("{}['id']").lessons == []


def test_a_verified_skill_is_versioned_searchable_and_loadable(agent, other):
    first = agent(skill())
    assert (first.skill_urn, first.signature) == (
        "urn:agentbox:skill:slug.v1",
        "def slug(text: str) -> str",
    )
    assert agent(GetTrace(first.verified_by)).session_urn == first.verifier_kernel_urn
    tried = agent.cell("1").trace_urn
    second = agent(skill(body_python=SLUG.replace('"-")\n', '"-")[:8]\n'), verified_by=tried))
    assert (second.version, second.verified_by) == (2, tried)

    (match,) = agent(api.SearchSkills("make URLs from titles")).skills
    assert (match.name, match.version) == ("slug", 2)
    code = "re = None; box.skills.load('slug'); slug('a' * 9), box.skills.load('slug', 1)('a' * 9)"
    assert agent.value(code) == "('aaaaaaaa', 'aaaaaaaaa')"
    assert agent(api.GetSkill("slug", 1)).usage_count == 1
    assert other.cell("box.skills.load('slug')").exception.type == "NotFound"
    eventually(lambda: announced(agent, "SkillVerified", "skill_urn", first.skill_urn))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"body_python": "from os import system as s\n" + SLUG}, "static-check-failed.*os.system"),
        ({"body_python": "import os as o\n" + SLUG + "o.execv"}, "static-check-failed.*os.execv"),
        ({"body_python": SLUG + "eval('1')"}, "static-check-failed.*eval"),
        ({"body_python": SLUG + "pass\n" * 80}, "static-check-failed.*80 lines"),
        ({"body_python": "def slug(:"}, "static-check-failed.*not valid Python"),
        ({"body_python": "def other(): 0"}, "static-check-failed.*named slug"),
        ({"assertions": ["x = 1"]}, "static-check-failed.*asserts nothing"),
        ({"verified_by": "made up"}, "stale-evidence"),
        ({"assertions": ["slug('a') == 'b'"]}, "assertion-failed"),
        (
            {"body_python": SLUG[9:], "assertions": ["import re; assert slug('') == ''"]},
            "(?s)assertion-failed.*NameError",
        ),
        (
            {"examples": [api.Example("'a'", "'a'"), api.Example("'b'", "'c'")]},
            "example-mismatch.*gave 'b', and not 'c'",
        ),
        ({"body_python": SLUG + "open('mine.txt')"}, "assertion-failed.*FileNotFoundError"),
        ({"body_python": SLUG + f"KEY = {API_KEY!r}"}, "privacy filter"),
    ],
)
def test_a_skill_that_fails_the_gate_is_not_stored(other, changes, reason):
    (other.workspace / "mine.txt").touch()
    with pytest.raises(Unprocessable, match=reason):
        other(skill(**changes))
    with pytest.raises(NotFound):
        other(api.GetSkill("slug"))


def test_evidence_goes_stale_after_an_hour(new_agent, skip_ahead):
    trace = (agent := new_agent()).cell("1").trace_urn
    skip_ahead(3601)
    with pytest.raises(Unprocessable, match="stale-evidence: verified_by is over an hour old"):
        agent(skill(verified_by=trace))


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ("{'a': 1, 'b': [2]}", ' {"b":[2],"a":1}', True),
        ("Decimal('1.5')", "Decimal('1.5')", True),
        ("[1]", "[True]", False),
        ("1.0", "1", False),
        ("[1, 2]", "[2, 1]", False),
        ("'a'", "a", False),
    ],
)
def test_outputs_are_compared_by_value_and_type(actual, expected, same):
    assert skill_checks.same_output(actual, expected) == same


def test_a_peers_skill_is_verified_again_here(agent, new_agent):
    body = "async def twice(n):\n    return 2 * n"
    theirs = new_agent()(
        api.StoreSkill("twice", body, ["await twice(0) == 0"], [api.Example("4", "8")])
    )
    sent = msgspec.to_builtins(theirs)
    tampered = msgspec.convert(sent | {"body_python": body.replace("2", "3")}, api.PeerSkill)
    with pytest.raises(Unprocessable, match="example-mismatch"):
        agent(api.ImportSkill(tampered))

    ours = agent(api.ImportSkill(msgspec.convert(sent, api.PeerSkill)))
    assert (ours.imported_from, ours.source_agent) == (theirs.skill_urn, theirs.owner_did)
    assert agent(GetTrace(ours.verified_by)).owner_did == ours.owner_did != theirs.owner_did
    assert agent.value("await box.skills.load('twice')(21)") == "42"
