import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentbox.config import file
from agentbox.config.schema import template
from agentbox.errors import Invalid

GOOD = '# mine\n[server]\nport = 9000  # kept\npublic_urls = ["https://box.example"]\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agentbox.toml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# prot = 1\n[server]\n\nprot = 1", r"line 4: server.prot .* did you mean server.port\?"),
        ("port = 1", r"line 1: port .* did you mean server.port\?"),
        ("[sever]\nport = 1", r"line 1: sever .* did you mean server\?"),
        ("[Server]\nport = 1", r"line 1: Server .* did you mean server\?"),
        ('[server]\nport = "80"', "line 2: server.port .* expected `int`, got `str`"),
        ("[server]\nport = 70000", "line 2: server.port .* 65535"),
        ('[server]\nhost = ""', "line 2: server.host is empty"),
        (
            '[server]\npublic_urls = [\n"box.example",\n]',
            "line 2: server.public_urls must be a full",
        ),
        ('[agents.a]\nmodel = "m"\n[agents.b]\nmodel = 3', "line 4: agents.b.model"),
        ('[agents."../x"]', "no agent name"),
        (
            '[agents.a]\nacp = ["x"]\ncommand = ["y"]',
            "line 3: agents.a.command cannot stand beside",
        ),
        ('[agents.a]\npreset = "emacs"', "line 2: .*'claude-code'"),
        ("[server]\nport 1", "not valid TOML.*line 2"),
        ("\n[agents.a] # x\n[agents.a]", r"has \[agents.a\], on line 2. Move your settings under"),
        ("[server]\n[pod]\n[server]", r"delete the second \[server\]"),
        ("[server]\nport = 1\nport = 2", "given twice in its table"),
        ("[server]\nport =\xa01", "line 2.*NO-BREAK SPACE"),
        ("[server]\nhost = \u201cx\u201d", "line 2.*LEFT DOUBLE QUOTATION MARK"),
    ],
)
def test_a_bad_config_is_named_with_its_line_and_its_cure(path, text, message):
    path.write_text(text)
    with pytest.raises(Invalid, match=message):
        file.load(path)


def test_an_api_key_put_where_its_name_belongs_is_not_repeated(path):
    path.write_text('[agents.a]\napi_key_secret = "sk-very-secret"')
    with pytest.raises(Invalid, match="a name, not the key") as refusal:
        file.load(path)
    assert "very-secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + GOOD,
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "  \n\n  "),
        GOOD.replace("https://box.example", " WSS://Box.Example:443/ "),
    ],
)
def test_a_config_as_people_save_it_loads_the_same(path, saved):
    path.write_text(GOOD)
    clean = file.load(path)
    path.write_bytes(saved.encode())
    assert file.load(path) == clean


def test_a_config_in_utf_16_is_named_as_such(path):
    path.write_text(GOOD, encoding="utf-16")
    with pytest.raises(Invalid, match="not UTF-8"):
        file.load(path)


def test_each_commented_setting_of_a_new_config_is_valid_once_uncommented(path):
    settings = list(re.finditer(r"(?m)^# (?=\w+ = )", text := template()))
    assert len(settings) > 10
    for found in settings:
        path.write_text(text[: found.start()] + text[found.end() :])
        file.load(path)


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("server.port", " 81 ", 81),
        ("Phone.Mirror", "True", True),
        ("agents.helper.model", "3.5", "3.5"),
        ("agents.helper.model", '"quoted"', "quoted"),
        ("agents.helper.preset", "Codex", "codex"),
        ("server.public_urls", "https://a.example", ("https://a.example",)),
        ("server.public_urls", '["https://a.example"]', ("https://a.example",)),
    ],
)
def test_a_value_is_set_as_typed_and_comments_survive(path, key, typed, value):
    path.write_text(GOOD)
    file.set_value(path, key, typed)
    assert file.get_value(path, key) == value
    assert "# mine" in path.read_text()
    assert "# kept" in path.read_text()


def test_a_bad_value_changes_nothing(path):
    path.write_text(GOOD)
    with pytest.raises(Invalid, match="Nothing was changed"):
        file.set_value(path, "server.port", "high")
    assert path.read_text() == GOOD


def test_a_bad_value_in_the_file_can_be_cured_by_setting_it(path):
    path.write_text('[server]\nport = "high"\n')
    file.set_value(path, "server.port", "81")
    assert file.load(path).server.port == 81


@given(st.text())
def test_any_text_stays_one_value(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.toml"
    path.write_text(GOOD)
    settings = file.change(path, {("agents", "a", "instructions"): text})
    assert settings == file.load(path)
    assert (settings.agents["a"].instructions, settings.server.port) == (text, 9000)


@pytest.mark.parametrize(
    "start",
    [
        None,
        GOOD,
        '[agents.a]\nmodel = "m"\n[server]\nport = 81',
        'agents = {a = {model = "m"}}\n',
        'agents.a.model = "m"\n',
    ],
)
def test_agents_come_change_and_go_in_any_layout_of_the_file(path, start):
    if start:
        path.write_text(start)
    luck = random.Random(1)
    expected = {name: agent.model for name, agent in file.load(path).agents.items()}

    for step in range(25):
        name = luck.choice("abc")
        if luck.random() < 0.3:
            file.change(path, {("agents", name): None})
            expected.pop(name, None)
        else:
            expected[name] = f"m{step}"
            file.change(
                path, {("agents", name, "model"): f"m{step}", ("agents", name, "preset"): None}
            )
        assert {name: agent.model for name, agent in file.load(path).agents.items()} == expected


def test_no_change_makes_a_file_too_long_to_load(path):
    path.write_text(GOOD)
    with pytest.raises(Invalid, match="Nothing was changed"):
        file.change(path, {("agents", "a", "instructions"): "x" * file.MAX_BYTES})
    assert path.read_text() == GOOD
