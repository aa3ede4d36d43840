"""A conversation that grows until the file refers to what repeats."""

from agentic import Runtime, agentic_function

runtime = Runtime(lambda blocks, messages=(), **options: f"That makes {len(messages)} messages.")


@agentic_function
def turn(history, question):
    return runtime.exec(question, history=history, context="")


@agentic_function(kind="agent")
def chat():
    history = [{"role": "system", "content": "Be brief. " * 70}]
    for number in range(3):
        turn(history, f"Question {number}: " + "why? " * 55)


chat()
print(chat.context.tree())
