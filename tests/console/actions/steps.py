"""An action as the steps that a person takes, and a tab in which they are taken."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from string import Template

from tests.console.harness import errors

_IS_IDLE = """() => {
    const front = document.querySelector('dialog[open]') ?? document
    return !front.querySelector('button[aria-busy]')
}"""
_TAKES_A_KEY = "button => button.type === 'submit' || !button.ariaDisabled || !button.isConnected"
_NOTE_CLICK = """button => {
    window.isClickTaken = false
    button.addEventListener('click', () => (isClickTaken = true), {once: true})
}"""
_ROWS = "[data-row], article, .approval"


@dataclass
class Action:
    """`$name` in its texts is new for each try, and `$id` is what `given` gave for that."""

    address: str
    steps: list
    """A text or an `InRow` is a button. A dict has the labels and values of fields."""
    count: Callable
    """Of the box. It grows by one each time that the action happens, to any item."""
    given: Callable = lambda scene, name: None
    """Makes the item to act on."""
    config: Callable = lambda scene: ""
    has_bystander: bool = True
    """Whether `given` first makes one more item, which a stray click would hit."""
    is_new_each_time: bool = False
    """Doing it again is a new order, as with a second message."""


@dataclass
class InRow:
    """The button in the row that shows `$name`, or that has the key `$id`."""

    label: str
    by_id: bool = False


@dataclass
class File:
    """For a field, or as a step, for the next file picker."""

    name: str
    content: Callable = lambda name: b"Signed"


def click(button):
    """The console refuses a click on a button that moved just then, and a person clicks again."""
    button.evaluate(_NOTE_CLICK)
    for _ in range(3):
        button.click()
        if button.page.evaluate("window.isClickTaken ?? true"):
            return
    raise AssertionError(f"{button} takes no click")


class Picks(dict):
    """What is chosen in each page's file picker."""

    def __setitem__(self, page, file):
        if page not in self:
            page.on("filechooser", lambda picker: picker.set_files(self[page]))
        super().__setitem__(page, file)


@dataclass
class Tab:
    page: object
    steps: list
    name: str
    id: object
    picks: Picks
    by_pointer: bool = False

    @property
    def last_button(self):
        return self._button(self.steps[-1])

    @property
    def is_ready(self):
        """Whether the last button shows. That of a dialog may have namesakes in the page."""
        has_dialog = sum(isinstance(step, str | InRow) for step in self.steps) > 1
        if has_dialog and not self.page.get_by_role("dialog").count():
            return False
        return self.last_button.count() > 0

    def fill_in(self, text):
        return Template(text).substitute(name=self.name, id=self.id)

    def prepare(self):
        """Take every step but the last."""
        for step in self.steps[:-1]:
            self._take(step)
        self.last_button.wait_for()

    def finish(self):
        self._take(self.steps[-1])

    def try_again(self):
        """Press the last button again, or start anew, as far as the page still offers that."""
        self.wait_until_idle()
        self._take_if_offered(self.steps[-1:] if self.is_ready else self.steps)

    def start_again(self):
        self._take_if_offered(self.steps)

    def wait_until_idle(self):
        self.page.wait_for_function(_IS_IDLE)

    def _take_if_offered(self, steps):
        has_pressed = False
        for step in steps:
            if isinstance(step, dict) and not self._control(next(iter(step))).count():
                return
            if not isinstance(step, str | InRow):
                self._take(step)
                continue
            if not (found := self._button(step).element_handles()):
                return
            if not has_pressed:
                self.page.wait_for_function(_TAKES_A_KEY, arg=found[0])
            with suppress(errors().Error):  # The page has caught up, and the button has gone.
                found[0].press("Enter")
            has_pressed = True
            self.wait_until_idle()

    def _take(self, step):
        if isinstance(step, dict):
            for label, value in step.items():
                self._enter(label, value)
        elif isinstance(step, File):
            self.picks[self.page] = self._file(step)
        else:
            button = self._button(step)
            click(button) if self.by_pointer else button.press("Enter")
            self.wait_until_idle()

    def _front(self):
        return self.page.locator("dialog[open], body:not(:has(dialog[open])) main")

    def _button(self, step):
        if isinstance(step, str):
            return self._front().get_by_role("button", name=self.fill_in(step), exact=True)
        if step.by_id:
            row = self._front().locator(f'[data-key="{self.id}"]')
        else:
            row = self._front().locator(_ROWS).filter(has_text=self.name)
        return row.get_by_role("button", name=step.label, exact=True)

    def _control(self, label):
        labelled = self._front().get_by_label(re.compile(rf"^{label}\b"))
        return labelled.and_(self.page.locator("input, textarea, select")).first

    def _enter(self, label, value):
        control = self._control(label)
        if isinstance(value, File):
            control.set_input_files(self._file(value))
        elif control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(self.fill_in(value))
        else:
            control.fill(self.fill_in(value))

    def _file(self, file):
        name = self.fill_in(file.name)
        return {"name": name, "mimeType": "text/plain", "buffer": file.content(self.name)}
