"""The table of integrations."""

from agentic._integrations import (
    aiohttp,
    botocore,
    grpc,
    http_client,
    httpx,
    langchain_models,
    requests,
    urllib3,
    websockets,
)
from agentic._integrations.base import Integration

INTEGRATIONS: tuple[Integration, ...] = (
    aiohttp.AIOHTTP,
    botocore.AIOBOTOCORE,
    botocore.BOTOCORE,
    grpc.GRPC,
    http_client.HTTP_CLIENT,
    httpx.HTTPX,
    httpx.HTTPX2,
    langchain_models.LANGCHAIN_MODELS,
    requests.REQUESTS,
    urllib3.URLLIB3,
    websockets.WEBSOCKETS,
)
