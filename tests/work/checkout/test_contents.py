"""Which files go into a snapshot, and which of a worker's into its patch."""

import time

import pytest

from agentbox.cli.work import snapshot
from agentbox.errors import Invalid, Unprocessable
from agentbox.work.checkout import patches, workspace
from tests.support.box import eventually
from tests.support.long import THOROUGH, long
from tests.work.checkout.support import commit, entries, worked_on, write
from tests.work.support import RIGHT, git, manual, packed, scripted, until, upload

IGNORED = "_version.py *_pb2.py *.js *.so *.pyc .env secrets.py local_* db.py build/ node_modules"


def test_ignored_source_goes_along_and_credentials_caches_and_dependencies_stay(tmp_path):
    rules = IGNORED.replace(" ", "\r\n")
    repo = commit(tmp_path / "repo", {".gitignore": rules, "src/a.py": "", "src/b.ts": ""})
    source = {"src/_version.py": "version = '1'", "src/a_pb2.py": "", "src/fast.so": b"\0"}
    private = {
        "src/secrets.py": "",
        "src/local_settings.py": "",
        "src/db.py": "password = 'hunter22'",
    }
    others = [".env", "src/a.pyc", "src/b.js", "build/a.py", "node_modules/x/index.js", "mine.py"]
    write(repo, source | private | dict.fromkeys([*others, "draft.py"], ""))
    write(repo, {".git/info/exclude": "mine.py"})

    found = snapshot.contents(repo)
    assert found.names == sorted([".gitignore", "src/a.py", "src/b.ts", *source])
    taken, kept_back, untracked = found.notes()
    assert all(name in taken for name in source) and all(name in kept_back for name in private)
    assert ": draft.py." in untracked

    assert snapshot.contents(repo, ["./src/*_pb2.py"]).ignored == {"src/_version.py", "src/fast.so"}
    assert snapshot.contents(repo, ["src/"]).names == [".gitignore"]
    with pytest.raises(Invalid, match="matches no file"):
        snapshot.contents(repo, ["sorce"])


@long
def test_a_check_gets_an_ignored_version_file_and_the_files_of_submodules(box, repo, tmp_path):
    inner = commit(tmp_path / "inner", {"dots.py": "DOT = '.'\n"})
    outer = commit(tmp_path / "outer", {"README": ""})
    allow = ("-c", "protocol.file.allow=always", "submodule")
    git(outer, *allow, "add", inner, "inner")
    git(outer, "commit", "-qm", "Inner")
    for name in ("vendor", "unused"):
        git(repo, *allow, "add", outer, name)
    git(repo, *allow, "update", "--init", "--recursive")
    test = "import _version, vendor.inner.dots\n" + (repo / "tests/test_dates.py").read_text()
    commit(repo, {".gitignore": "_version.py", "tests/test_dates.py": test})
    git(repo, "submodule", "deinit", "unused")
    write(repo, {"_version.py": "version = '1'"})
    scripted(box, "coder", RIGHT + "; open('vendor/inner/dots.py', 'a').write('# Seen.')")

    taken, absent = snapshot.contents(repo).notes()
    assert "_version.py" in taken and "unused" in absent
    task = box.cli_json("task", "post", "Fix", "--repo", repo, "--check", "quick")["id"]
    assert until(box, task, "accepted").verified
    box.cli("task", "apply", task, "--repo", repo)
    assert git(repo / "vendor/inner", "status", "--short") == " M dots.py\n"


def test_a_tracked_folder_that_has_become_a_link_is_not_followed(repo, tmp_path):
    (repo / "tests").rename(tmp_path / "elsewhere")
    (repo / "tests").symlink_to(tmp_path / "elsewhere")
    assert snapshot.contents(repo).names == ["dates.py"]


TRACKED = {
    ".gitignore": "*.log\n.claude/\nout/\n_version.py\n",
    ".claude/skills/old/SKILL.md": "A skill",
    ".config/old.toml": "A setting",
    "a.py": "Code",
}
JUNK = (
    "mkdir -p __pycache__ node_modules/x env/lib target .agentbox .cache/pip out; touch run.log "
    "__pycache__/a.pyc node_modules/x/a.js env/pyvenv.cfg env/lib/a.py target/CACHEDIR.TAG "
    "target/a .agentbox/login .cache/pip/a out/a; ln -s /usr .venv; mkfifo pipe"
)


@pytest.mark.parametrize(
    ("work", "changed"),
    [
        ("mv .config/old.toml .config/new.toml", {".config/old.toml", ".config/new.toml"}),
        (
            "cd .claude/skills; cp -r old new; rm -r old; echo more >> new/SKILL.md",
            {".claude/skills/old/SKILL.md", ".claude/skills/new/SKILL.md"},
        ),
        ("mv a.py a.log", {"a.py", "a.log"}),
        (
            f"{JUNK}; mv a.py node_modules; echo more >> node_modules/a.py",
            {"a.py", "node_modules/a.py"},
        ),
        (f"{JUNK}; cp a.py out; rm a.py", {"a.py"}),
        (f"{JUNK}; git add --all; touch .mcp.json _version.py", {".mcp.json", "_version.py"}),
        ("touch fixture.log; git add -f fixture.log", {"fixture.log"}),
        ("mkdir .config/tool; touch .config/tool/a", {".config/tool/a"}),
        (
            "mkdir new; cd new; git init; touch a b.log; git add a; "
            "git -c user.name=W -c user.email=w@example.org commit -m A; cd ..; git add --all",
            {"new/a"},
        ),
    ],
)
def test_a_patch_holds_all_that_the_worker_changed_and_no_litter(tmp_path, work, changed):
    (patch,) = worked_on(commit(tmp_path / "repo", TRACKED), work).patches
    assert patches.touched(patch) == changed


def test_a_patch_may_touch_a_dummy_key_that_was_there_but_may_not_add_one(box, repo):
    key = "sk-" + "a1" * 20
    commit(repo, {"fixtures": f"kept = {key}\nremoved = {key}\n"})
    agent = manual(box, "coder")
    (around,) = worked_on(repo, "sed -i s/^removed.*/new/ fixtures").patches
    (adding,) = worked_on(repo, f"echo {key} >> dates.py").patches

    assert upload(box, around, "patch", agent).size == len(around)
    with pytest.raises(Unprocessable, match=r"'dates\.py' holds an API key"):
        upload(box, adding, "patch", agent)


def test_a_projects_patch_has_a_moved_folder_and_does_not_undo_its_blockers(repo):
    inherited = worked_on(repo, "echo '# Theirs' >> dates.py; touch theirs.py").patches[0]
    posted = packed(repo)
    write(repo, {"private/test_dates.py": "Mine"})
    since = int(time.time()) + 1
    eventually(lambda: (repo / "new.py").touch() or (repo / "new.py").stat().st_ctime >= since)
    (repo / "tests").rename(repo / "checks")

    patch = workspace.diff(repo, entries(posted), inherited, since)
    assert patches.touched(patch) == {"new.py", "tests/test_dates.py", "checks/test_dates.py"}


@pytest.mark.parametrize("runtime", ["claude-code", "codex", "pi"] if THOROUGH else ["claude-code"])
def test_what_setup_writes_is_in_gits_local_exclude_file_until_it_is_undone(box, tmp_path, runtime):
    repo = commit(tmp_path / "repo", {"a [1]/a.py": ""})
    write(repo, {".git/info/exclude": "mine\r\n"})
    command = ("setup", "--runtime", runtime, "--project-root", repo / "a [1]")
    box.cli(*command)
    assert git(repo, "status", "--short") == ""

    box.cli(*command, "--undo")
    assert (repo / ".git/info/exclude").read_bytes() == b"mine\r\n"
