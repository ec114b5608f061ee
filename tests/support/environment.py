from batchops import environment


def isolated(home):
    """An environment that leads to no real installation or AWS account, and has none of the developer's settings."""
    # Without cached bytecode, each of the hundreds of child processes would compile the product again.
    personal = ("BATCHOPS_", "DJANGO_", "GUNICORN_", "PG", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in environment.isolated(home).items() if not name.startswith(personal)}
    return variables | {"BATCHOPS_HOME": str(home)}
