"""Lets a `BudgetError` out of LangChain's async chat models. It records nothing, so `exclude` doesn't turn it off."""

from collections.abc import Awaitable, Callable
from types import ModuleType

from agentic._integrations.base import Integration
from agentic._integrations.patching import Patch
from agentic._tracing.spending import BudgetError

_TRACER_FRAME = True


async def generate(
    langchain: ModuleType, model: object, original: Callable[..., Awaitable[object]], /, *args: object, **kwargs: object
) -> object:
    """LangChain takes an error that is no `Exception` for a result. Its `AttributeError` would then be retried."""
    try:
        return await original(*args, **kwargs)
    except AttributeError as error:
        if isinstance(error.obj, BudgetError):
            raise error.obj from None
        raise


LANGCHAIN_MODELS = Integration(
    module="langchain_core",
    tested_versions=("1.9",),
    patches={"watch": [Patch("langchain_core.language_models.chat_models", "BaseChatModel", "agenerate", generate)]},
)
