"""Names of attributes, events and metrics. The GenAI conventions still change, and their constants are private."""

SCOPE = "agentic"

PATH = "agentic.path"
DOCSTRING = "agentic.docstring"
STATUS = "agentic.status"
REUSED = "agentic.reused"
COST = "agentic.cost"
COST_IS_ESTIMATE = "agentic.cost_is_estimate"
METADATA = "agentic.session."
ANNOTATION = "agentic.annotation."
DROPPED_LOGS = "agentic.dropped_logs"
LOG_EVENT = "log"
LOG_LEVEL = "log.level"
LOG_LOGGER = "log.logger"
LOG_MESSAGE = "log.message"

FUNCTION = "code.function.name"
FILE = "code.file.path"
LINE = "code.line.number"
ERROR_TYPE = "error.type"
SESSION = "session.id"
USER = "user.id"

# OpenInference's names, which Phoenix and Langfuse show.
INPUT = "input.value"
OUTPUT = "output.value"
INPUT_TYPE = "input.mime_type"
OUTPUT_TYPE = "output.mime_type"
SPAN_KIND = "openinference.span.kind"

OPERATION = "gen_ai.operation.name"
AGENT = "gen_ai.agent.name"
TOOL = "gen_ai.tool.name"
DATA_SOURCE = "gen_ai.data_source.id"
CONVERSATION = "gen_ai.conversation.id"
PROVIDER = "gen_ai.provider.name"
OLD_PROVIDER = "gen_ai.system"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
STREAM = "gen_ai.request.stream"
PREVIOUS_RESPONSE = "gen_ai.request.previous_response.id"
REASONING_LEVEL = "gen_ai.request.reasoning.level"
USAGE_COST = "gen_ai.usage.cost"  # not in the conventions, but Langfuse reads it
OUTPUT_KIND = "gen_ai.output.type"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM = "gen_ai.system_instructions"
TOOLS = "gen_ai.tool.definitions"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
SCORE_EVENT = "gen_ai.evaluation.result"
SCORE_NAME = "gen_ai.evaluation.name"
SCORE_VALUE = "gen_ai.evaluation.score.value"
SCORE_LABEL = "gen_ai.evaluation.score.label"
SCORE_COMMENT = "gen_ai.evaluation.explanation"
SERVER = "server.address"
PORT = "server.port"
TOKEN_TYPE = "gen_ai.token.type"

# For each field of `Usage`: the name that is written, then others that are only read.
# Only one may be written, as Langfuse adds up the names that it doesn't know.
USAGE = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "cache_read_tokens": ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",  # which Jaeger reads. The conventions have moved on to the next
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
    ),
    "reasoning_tokens": ("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
}
# The settings of a request that the conventions name.
SETTINGS = {
    "choice_count": "gen_ai.request.choice.count",
    **{
        name: f"gen_ai.request.{name}"
        for name in "max_tokens temperature top_p top_k stop_sequences seed frequency_penalty presence_penalty".split()
    },
}
MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "embeddings")

DURATION_METRIC = "gen_ai.client.operation.duration"
TOKEN_METRIC = "gen_ai.client.token.usage"
CALL_METRIC = "agentic.call.duration"
