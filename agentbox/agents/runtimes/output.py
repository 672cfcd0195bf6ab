"""The latest of what a runtime has printed."""

KEPT_CHARACTERS = 64 * 1024


class Output:
    tail = ""

    def write(self, text: str) -> None:
        self.tail = (self.tail + text)[-KEPT_CHARACTERS:]
