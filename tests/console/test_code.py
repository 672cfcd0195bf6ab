import re

from agentbox.api.harness_learning import Example, StoreSkill
from tests.console import history
from tests.harness.support import Agent, with_sandbox
from tests.support.long import long

pytestmark = long
MARKUP = "<img src=x onerror=alert(1)><b>bold"
PLOT = """\
import matplotlib.pyplot as plt
rain = [61, 48, 55, 41, 52, 70]
plt.bar(range(6), rain)
sum(rain)"""


def test_a_cell_shows_its_code_result_and_picture_and_all_its_output(box, console):
    agent = Agent(with_sandbox(box))
    page = console.sign_in(box, "code")
    assert console.sees("No code has run yet")
    console.check("code-empty")

    agent.cell(f"for n in range(30_000): print(n, {MARKUP!r} * (n == 0))")
    agent.cell("int('1.5')")
    agent.cell("int(float('1.5'))")
    agent.cell(PLOT, timeout_s=90)
    plot = page.locator(".cell", has_text="plt.bar")
    assert plot.locator(".cell-result pre").inner_text() == "327"
    page.wait_for_function("() => document.querySelector('.cell img')?.naturalWidth > 100")
    assert console.sees(MARKUP) and page.locator("main b").count() == 0
    console.check("code-full")

    console.press(page.get_by_role("link", name="Read all of it"))
    page.get_by_role("heading", name="Cell 1").wait_for()
    assert len(page.locator(".cell-stdout pre").inner_text().splitlines()) == 30_000
    page.go_back()
    page.get_by_label("Outcome").select_option("Failed")
    assert console.sees(re.compile("^1 cell$")) and console.sees("ValueError")

    console.press(page.get_by_role("link", name="Lessons"))
    assert console.sees(re.compile("^1 lesson$"))
    console.check("code-lessons")
    body = 'def double(n):\n    """Twice a number."""\n    return 2 * n'
    agent(StoreSkill("double", body, ["assert double(1) == 2"], [Example("double(2)", "4")]))
    console.press(page.get_by_role("link", name="Skills"))
    console.press(page.get_by_text("Source"))
    assert console.sees("return 2 * n")
    console.check("code-skills")


def test_each_of_10000_cells_is_counted_and_reached(box, desktop):
    box.inside(history.add_cells(box.parts.core, 10_000))
    page = desktop.sign_in(box, "code")
    assert desktop.sees("10,000 cells")
    assert len(set(desktop.all_rows("cells"))) == 10_000
    page.get_by_label("Search cells").fill("rows[77")
    assert desktop.sees("111 cells")
    page.get_by_label("Search cells").fill("rows[0]")
    assert desktop.sees(re.compile("^Cell 1$"))
