from replay.conftest import client, record, scripted  # noqa: F401
