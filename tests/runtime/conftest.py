import pytest

from support.tool_models import WAYS, WIRE_FORMATS, ToolModel


@pytest.fixture(params=WIRE_FORMATS)
def model(request, server):
    return ToolModel(server, request.param)


@pytest.fixture
def chat(server):
    return ToolModel(server, "chat")


@pytest.fixture(params=WAYS)
def way(request):
    return request.param
