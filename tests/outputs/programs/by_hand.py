"""A tree that is built by hand, printed and saved."""

from pathlib import Path

from agentic import Context


def add(parent, name, **fields):
    node = Context(name=name, parent=parent, **fields)
    parent.children.append(node)
    return node


root = Context(name="login", prompt="Log the user in.", params={"user": "ann", "password": "hunter22"})
look = add(root, "look", status="success", output={"buttons": 2}, raw_reply="Two buttons.", render="detail")
add(look, "zoom", status="success", output="sharp", render="result")
add(root, "click", params={"element": "OK"}, status="error", error="hunter22 was refused")
last = add(root, "click", params={"element": "Retry"})

print(root.tree(), root.traceback(), sep="\n\n")
for options in ({}, {"depth": 0, "siblings": 1}, {"branch": ["look"]}, {"level": "result"}, {"max_tokens": 60}):
    print(f"\nsummarize({options})", last.summarize(**options), sep="\n")

folder = Path("agentic/logs")
folder.mkdir(parents=True)
root.save(folder / "by_hand.jsonl")
root.save(folder / "by_hand.md")
