"""Short ways to find a button."""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def in_dialog(page, name):
    return button(page.get_by_role("dialog"), name)
