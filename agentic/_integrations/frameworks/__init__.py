"""The integrations for agent frameworks, a file for each, and what they share.

An integration is a `Framework` (`base.py`) with a list of hooks, and a line in `registry.py`. Its file must not
import the library, except inside a hook. A whole one:

    async def run_agent(call: Intercepted) -> object:
        node = SHOP.nodes.begin(call.instance.name, {"input": call["prompt"]}, kind="agent")
        return await node.run_async(call.proceed, output=lambda result: result.text)

    async def call_tool(call: Intercepted) -> object:
        tool = None
        with SHOP.guard:
            tool = ToolCall(call.instance.name, call["arguments"], call["call_id"], call.instance.function)
        return await SHOP.nodes.run_tool_async(tool, call.proceed)

    SHOP = Framework(
        name="shop-agents",
        module="shop",
        tested_versions=("1.2",),
        hooks=[
            Hook("shop.agent:Agent.run", run_agent, needs=["prompt"]),
            Hook("shop.tool:Tool.call", call_tool, needs=["arguments", "call_id"]),
        ],
        requires=["shop.tool:Tool.function"],
    )

**Hooks** (`hooks.py`) replace methods and module functions, and only run while the integration is on. They are all or
nothing: if one hook or one name in `requires` doesn't fit the installed version, there is one warning and none applies.
Read the library's objects inside `with FRAMEWORK.guard:`, where a failure counts as such a misfit. Never call
`proceed()` or the user's code in there. A callback that the library keeps must check `FRAMEWORK.is_on` itself.
Where the library calls a field of the user's object, and a copy of that object would reach the user, use `FieldHook`.
To tell one of the library's classes without importing it, use `is_a` (`classes.py`).

**Agents, handoffs, graph nodes and retrievers** (`nodes.py`). `nodes.begin()` starts a node, and a run if there is
none. A rerun runs such a node again, and answers the calls below it. Then do one of these:

- `node.run(proceed)`, `await node.run_async(proceed)`, or `with node:` and set `node.result`;
- `node.stream(generator)`, for work that goes on as a generator is read, in any task or thread;
- from callbacks: keep the node, pass it as `parent=` to its children, and call `node.end()` from anywhere. The user's
  code and the model calls must run inside `with node.current():`, or they get another parent.

For a model's tool call that only hands work to an agent (a handoff, or an agent as a tool), use `begin()` with
`tool_call_id=`. If `is_decorated(function)`, the user's decorator makes the node, so begin none.

**Tools** (`tools.py`). `nodes.run_tool()` and `run_tool_async()` record a tool, and answer it in a rerun. Hook below
the place where the library turns an exception into a text. A decorated function, and a second integration that sees the
same call, add no second node. Tell `nodes.expect_tools()` the names of an agent's tools before the model is asked, or
a run that is killed between a reply and its tool will stop needlessly in a recovery. Pass the application's objects
that a tool is handed as `shared`, and a rerun repeats the tool's changes to them (`shared_objects.py`).

**Stops** (`stops.py`). A library catches `Exception` around a tool, so inside `run`, `run_async`, `with node` and
`stream` a `ReplayError` travels as a `Stop`, which is a `BaseException`. The outermost of those turns it back.
So wrap the library's entry points in one of these ways, and check that it lets a `BaseException` out of its tasks.
"""
