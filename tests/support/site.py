"""A running installation with a user for each role."""

import secrets

from ledger.roles import ROLES


class Site:
    """`batchops up` on a new installation. Each user is named for their role."""

    password = secrets.token_urlsafe(16)

    def __init__(self, installation):
        self.installation = installation
        installation.migrate(
            "from ledger.roles import SYSTEM\n"
            "from ledger.accounts import users\n"
            f"for role in {ROLES!r}: users.add(role, role, SYSTEM, {self.password!r})"
        )
        self.process = installation.up()
        self.url = self.process.url

    def log_in(self, page, role, path="/"):
        from tests.support.browser import log_in  # Playwright is slow to import, and not every user needs it.

        log_in(page, self.url + path, role, self.password)
