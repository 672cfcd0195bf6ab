"""What the operator can read of the cells that ran."""

from agentbox.api.cells import GetCell, ListCells
from agentbox.harness.kernels import cells
from tests.harness.support import API_KEY
from tests.support.long import long


def newest(box, **which):
    return box.call(ListCells(limit=1, **which)).cells[0]


@long
def test_a_cell_is_listed_with_its_code_and_value_and_without_its_secrets(shared_box, agent):
    agent.cell(f"Größe = len({API_KEY!r})\n6 * 7")
    cell = newest(shared_box, query="GRÖSSE 42", agent="assistant")
    assert (cell.agent, cell.result, cell.is_cut) == ("assistant", "42", False)
    assert cell.code == "Größe = len('[SECRET]')\n6 * 7"
    assert "6 * 7" in shared_box.cli("cell", "show", cell.id)
    agent.cell("1 / 0")
    assert "ZeroDivisionError" in newest(shared_box, failed=True).error
    assert "1 / 0" in shared_box.cli("cell", "list", "--failed")


@long
def test_output_that_is_cut_for_the_agent_and_in_the_list_can_be_read_whole(shared_box, agent):
    given = agent.cell("for n in range(50_000): print(n)")
    listed = newest(shared_box)
    assert "left out" in given.stdout and listed.is_cut
    whole = shared_box.call(GetCell(listed.id))
    assert whole.stdout.split() == list(map(str, range(50_000))) and not whole.is_cut


@long
def test_the_oldest_cells_give_up_their_room_and_keep_their_start(shared_box, agent, monkeypatch):
    monkeypatch.setattr(cells, "MAX_KEPT_BYTES", 15_000)
    for letter in "abc":
        agent.cell(f"print({letter!r} * 10_000)")
    found = [shared_box.call(GetCell(one.id)) for one in shared_box.call(ListCells(limit=3)).cells]
    assert [(len(one.stdout), one.is_cut) for one in found] == [(10_001, False)] * 2 + [(500, True)]
