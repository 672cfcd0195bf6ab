"""Files in the console's chat, in headless Chromium."""

from tests.agents.conftest import model as model
from tests.agents.files.support import calling, picture, words, workspace
from tests.console.test_browser import visit


def test_a_table_is_attached_and_a_chart_is_shown_and_saved(start_box, model, page, sign_in):
    box = start_box(model.config)
    (workspace(box) / "chart.png").write_bytes(picture())
    model.script = [calling("file_send", path="chart.png"), {"content": "Here."}]
    sign_in(box.call)
    visit(page, "Chat")
    table = {"name": "sales.csv", "mimeType": "text/csv", "buffer": b"May,412"}
    page.get_by_label("Attach files").set_input_files(table)
    page.get_by_role("button", name="Send").click()
    chart = page.get_by_role("img", name="chart.png")
    assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") == 64
    assert "May,412" in words(model.asked[0])
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save sales.csv").click()
    assert saving.value.path().read_bytes() == b"May,412"
