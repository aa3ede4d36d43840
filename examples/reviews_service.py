"""A FastAPI service with no tracing code. It asks three reviewers at once, on a pool, and streams their verdict.

Needs `fastapi`, `uvicorn`, `openai` and OPENAI_API_KEY. Each request is one run, with all four model calls in it:

    agentic run -- uvicorn reviews_service:app --app-dir examples
    curl -N -H 'Content-Type: application/json' -d '{"text": "Ship on Friday."}' http://127.0.0.1:8000/reviews
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import OpenAI
from pydantic import BaseModel

MODEL = "gpt-5.4-mini"
REVIEWERS = ["a lawyer", "an engineer", "a customer"]

app = FastAPI()
client = OpenAI()
pool = ThreadPoolExecutor(max_workers=8)


class Proposal(BaseModel):
    text: str


def ask_reviewer(reviewer: str, text: str) -> str:
    prompt = f"You are {reviewer}. Review this in one sentence: {text}"
    reply = client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}])
    return reply.choices[0].message.content or ""


def stream_verdict(text: str, reviews: list[str]) -> Iterator[str]:
    prompt = f"Give a verdict on this: {text}\nThe reviews are:\n" + "\n".join(reviews)
    chunks = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": prompt}],
        stream=True,
        stream_options={"include_usage": True},
    )
    for chunk in chunks:
        if chunk.choices:
            yield chunk.choices[0].delta.content or ""


@app.post("/reviews")
def review(proposal: Proposal) -> StreamingResponse:
    jobs = [pool.submit(ask_reviewer, reviewer, proposal.text) for reviewer in REVIEWERS]
    reviews = [job.result() for job in jobs]
    return StreamingResponse(stream_verdict(proposal.text, reviews), media_type="text/plain")


@app.get("/health")
def health() -> str:
    return "ok"
