"""A `Runtime`'s tool loop. Its modules load only for a call with tools or a history."""


class TurnLimitError(RuntimeError):
    """The model still calls tools after `max_turns` requests. The calls of its last reply were not run."""

    __module__ = "agentic"
