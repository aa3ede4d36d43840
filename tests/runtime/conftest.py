import pytest

from support.tool_models import APIS, WAYS, ToolModel


@pytest.fixture(params=APIS)
def model(request, server):
    return ToolModel(server, request.param)


@pytest.fixture
def chat(server):
    return ToolModel(server, "chat")


@pytest.fixture(params=WAYS)
def way(request):
    return request.param
