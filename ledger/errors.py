"""The errors that people are meant to read."""


class Problem(Exception):
    """An expected error. Its text is a sentence that pages, the API and commands show as it is."""


class Flaw(Problem):
    """Why one record cannot be sent. `field` is the dotted path of the value at fault, where known."""

    def __init__(self, code: str, message: str, field: str = "") -> None:
        super().__init__(message)
        self.code, self.message, self.field = code, message, field


class BadFields(Problem):
    """What is wrong with each named field or setting, so that a form can show it there. "" stands for the whole."""

    def __init__(self, text: str = "", /, **errors: str) -> None:
        super().__init__(text or " ".join(errors.values()))
        self.errors = errors
