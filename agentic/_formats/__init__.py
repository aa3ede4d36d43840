"""The wire formats of model APIs, translated to and from the form of `agentic._tree.messages`.

Each format is one module, with its reader, its writer and, if a `Runtime` speaks it, its request builder.
`registry` lists the formats, and `base` says what each provides.
They share `reading`, `writing`, `building` and `fields`; OpenAI's two formats also share `openai_common`.

This file imports nothing, so that `import agentic` loads no format.
"""
