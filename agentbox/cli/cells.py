"""The cells that have run."""

from agentbox.api import cells as api
from agentbox.cli.shared.group import Group, Report
from agentbox.cli.shared.terminal import paragraphs, table

commands = Group()
cell = commands.group("cell", "See the code that agents have run, and what came of it.")


@cell.calls("list", api.ListCells, "--query --agent --failed --limit --before")
def list_cells(found: api.CellPage) -> Report:
    rows = [
        (str(one.id), one.started_at[:19], one.agent or "operator", one.outcome, _start(one))
        for one in found.cells
    ]
    more = [f"There are {found.total:,}. For more, add --before {found.next}."] * bool(found.next)
    listed = table(rows, ["ID", "STARTED", "AGENT", "OUTCOME", "CODE"])
    return Report(found.cells, listed or "There is no such cell.", more)


@cell.calls("show", api.GetCell, "id")
def show(one: api.Cell) -> str:
    pictures = f"It drew {one.picture_count}, which --json gives." if one.pictures else ""
    cut = "Only the start of this cell is kept." if one.is_cut else ""
    texts = (one.code or "", one.stdout, one.stderr, one.result, one.error, pictures, cut)
    return paragraphs(*(text.rstrip() for text in texts))


def _start(one: api.Cell) -> str:
    return " ".join((one.code or one.stdout).split())[:70]
