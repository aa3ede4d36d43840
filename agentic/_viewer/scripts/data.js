// The types of the data that Python sends. This file has no code, and no page loads it.

// A trace: see trace.py and rows.py. Times are in milliseconds since the trace began, unless noted.

/**
 * @typedef {object} TraceData
 * @property {string} name
 * @property {Status} status
 * @property {{ ms: number, calls: number, errors: number, usage: Usage | null }} totals As the list has them.
 * @property {string} trace_id
 * @property {number} start_time In seconds since 1970, or 0 if unknown.
 * @property {number | null} opening The index of the row at which a failure began.
 * @property {string} recovers The id of the trace that this one recovers, or "".
 * @property {string} [forks] The id of the trace that this one is a fork of.
 * @property {string[]} notices
 * @property {Process[]} processes
 * @property {FunctionData[]} functions
 * @property {RowData[]} rows Depth first, parents before their children.
 * @property {ValuePart[]} parts
 * @property {[text: string, blocks: Block[]][]} [markdown] The texts that have been parsed already.
 * @property {Finding[]} [findings]
 */

/** @typedef {string | [tag: string, attribute: string, children: Block[]]} Block Parsed Markdown: see markdown.py. */
/** @typedef {"cut" | "filtered" | "refused"} Ending Why a reply is no whole answer. */

/**
 * @typedef {object} Finding Something that went wrong, as `agentic explain` reports it.
 * @property {string} title
 * @property {string} detail
 * @property {string} advice
 * @property {{ path: string, span_id: string }[]} calls A model call has the path of its caller.
 * @property {number | null} cost In US dollars.
 * @property {number | null} tokens
 * @property {number | null} duration_ms
 * @property {boolean} is_estimate
 */

/**
 * @typedef {object} SideBySide Two runs: see comparison.py.
 * @property {TraceData} a
 * @property {TraceData} b
 * @property {Difference[]} differences The first divergence first.
 * @property {string[]} notices
 */

/** @typedef {{ path: string, what: string, a: string | null, b: string | null }} Difference */
/** @typedef {{ id: string, name: string, status: Status, start_time: number, ms: number }} RelatedRun */

/** @typedef {"success" | "error" | "cancelled" | OpenStatus} Status */
/** @typedef {"running" | "killed" | "unfinished"} OpenStatus The status of a call that has not ended. */
/** @typedef {"function" | "agent" | "tool" | "retriever"} FunctionKind */
/** @typedef {[name: string, kind: FunctionKind, doc: string, code: CodeLocation | null]} FunctionData */
/** @typedef {[qualifiedName: string, file: string, line: number]} CodeLocation */

/**
 * @typedef {object} Process One of the processes that took part in a trace.
 * @property {string} label
 * @property {OpenStatus} open_status The status of its calls that have not ended.
 * @property {number} last_seen The time until which those calls are known to have run.
 */

/**
 * @typedef {object} RowData A call or a model call. Empty fields are left out.
 * @property {string} step The last step of its path. For a root, the whole path.
 * @property {number} depth
 * @property {number} start
 * @property {number} ms Its duration.
 * @property {string} span
 * @property {Status} [status] Left out for "success".
 * @property {number} [function] An index into `functions`. A model call has none.
 * @property {number} [process] An index into `processes`. Left out if it is the parent's.
 * @property {Value} [args]
 * @property {Value} [output]
 * @property {string} [error]
 * @property {string} [stack]
 * @property {boolean} [is_origin] Whether its error arose here, and didn't just pass through.
 * @property {Usage} [usage] Its own usage and that of all calls below it.
 * @property {Usage} [own_usage]
 * @property {string} [session] JSON. Left out if it is the parent's.
 * @property {Marks} [marks]
 * @property {string} [tool_call_id]
 * @property {boolean} [is_reused] Whether its result came from an earlier run.
 * @property {string} [diverged] In a fork, how it differs from the saved run.
 * @property {ModelCall} [model]
 */

/**
 * @typedef {object} Usage
 * @property {number} input_tokens
 * @property {number} output_tokens
 * @property {number} cache_read_tokens
 * @property {number} cache_write_tokens
 * @property {number} reasoning_tokens
 * @property {number | null} cost In US dollars, or null if a price or a call's tokens are unknown.
 * @property {number} [known_cost] The part of the cost that is known. Older runs lack this field and the next three.
 * @property {boolean} [is_estimate]
 * @property {string[]} [missing_prices] The models and fees that have no price.
 * @property {string[]} [missing_tokens] The models that answered without their full token counts.
 */

/**
 * @typedef {object} Marks What the program attached to a call.
 * @property {string} annotations JSON.
 * @property {LogLine[]} logs
 * @property {number} dropped_logs How many lines came before those in `logs`.
 * @property {Score[]} scores
 */

/** @typedef {{ time: number, level: string, logger: string, message: string }} LogLine */
/** @typedef {{ name: string, value: ScoreValue, comment: string, time: number }} Score `time` is since 1970. */
/** @typedef {number | boolean | string} ScoreValue */

/**
 * @typedef {object} ModelCall
 * @property {string} name The model's name.
 * @property {string} response_id
 * @property {Ending | ""} ending
 * @property {number | null} first_chunk_ms
 * @property {[label: string, text: string][]} facts
 * @property {ModelContent} content Empty if the call's values were not saved.
 */

/**
 * @typedef {object} ModelContent A model call's request and reply.
 * @property {Value} [system]
 * @property {Value} [messages] The request's messages.
 * @property {Value} [context] With `content`, the request of a call that has no `messages`.
 * @property {Value} [content]
 * @property {Value} [tools]
 * @property {Value} [settings]
 * @property {Value} [response_format]
 * @property {Value} [output] The reply's messages.
 * @property {Value} [reply] The reply of a call that has no `output`.
 */

// Values, in which whatever repeats is sent once: see values.py.

/** @typedef {string | number | Member[]} Value JSON text, an index into `parts`, or the members of an object. */
/** @typedef {[name: string, value: Value]} Member */

/**
 * @typedef {object} ValuePart A long list, text or object that several values may share.
 * @property {"[" | '"' | "{"} kind The first character of its JSON.
 * @property {(OwnItems | SharedItems)[]} pieces Its items in order. A text's items are its lines.
 */

/** @typedef {{ count: number, items: Value[] }} OwnItems */
/** @typedef {{ count: number, source: number, start: number }} SharedItems A range of another part's items. */

// The server's responses: see server/app.py, server/opening.py and server/runs.py.

/**
 * @typedef {object} Responses By their path.
 * @property {{ token: string, key: string }} token
 * @property {Overview} overview
 * @property {Score} score
 * @property {RunResponse} run
 * @property {ListResponse} runs
 * @property {{ url: string | null }} picture
 * @property {(Block[] | null)[]} markdown
 * @property {SideBySide} compare
 * @property {{ turns: string[], turn: number, same_name: RelatedRun[] }} related `turns` has its session's runs.
 */

/**
 * @typedef {object} RunResponse
 * @property {string} version
 * @property {TraceData} [trace] Left out if the page already has this version.
 * @property {boolean} [is_partial] Whether `trace` has only the first calls of a large run.
 */

/** @typedef {Listing | SearchResults} ListResponse */

/**
 * @typedef {object} AboutFolders
 * @property {string[]} folders
 * @property {number} saved How many traces the folders have in all.
 * @property {string[]} problems Why some files are left out.
 */

/** @typedef {AboutFolders & { groups: Group[], totals: Totals, has_more: boolean }} Listing */

/**
 * @typedef {AboutFolders & { groups: Group[], searched: number, to_search: number }} SearchResults
 * The runs that a search has found so far. The same request again takes the search further.
 */

/** @typedef {AboutFolders & OverviewFields} Overview See server/overview.py. */

/**
 * @typedef {object} OverviewFields
 * @property {Totals} totals
 * @property {Stats} all The figures of all the runs that pass the filters.
 * @property {number} step The seconds that one bar covers.
 * @property {Bar[]} bars
 * @property {string[]} labels The names by which runs can be compared.
 * @property {string[]} values Those of the chosen label, the latest last.
 * @property {Side[]} sides One, or the two that are compared.
 * @property {StatsRow[]} runs
 * @property {StatsRow[]} functions
 * @property {StatsRow[]} models
 */

/** @typedef {{ start: number | null, end: number | null, value: string | null }} Side A period, or a label's value. */
/** @typedef {{ name: string, sides: (Stats | null)[] }} StatsRow */
/** @typedef {Stats & { start: number, all_errors: number }} Bar The runs that started in one step of time. */

/**
 * @typedef {object} Stats The figures of some runs, or of the calls of one function or model. See _analysis/stats.py.
 * @property {number} calls
 * @property {number} errors How many of them failed.
 * @property {number} error_rate
 * @property {number | null} median_ms
 * @property {number | null} p95_ms
 * @property {number} tokens
 * @property {number | null} cost
 * @property {number} known_cost
 * @property {boolean} is_estimate
 * @property {string[]} missing_prices
 * @property {string[]} missing_tokens
 */

/** @typedef {{ runs: Run[] } | Session} Group A single run, or a session. */
/** @typedef {Totals & { session: string, runs: Run[] }} Session The totals of all its runs, and the latest runs. */
/** @typedef {Totals & RunFields} Run */

/**
 * @typedef {object} Totals Sums over one or more runs.
 * @property {number} count The number of runs.
 * @property {number} failed
 * @property {number} ms
 * @property {number} calls
 * @property {number} errors
 * @property {Usage | null} usage Null if they used no model.
 */

/**
 * @typedef {object} RunFields
 * @property {string} id The trace's id.
 * @property {number} processes
 * @property {string} name
 * @property {Status} status
 * @property {boolean} is_recovered It didn't succeed, and a recovery has finished it since.
 * @property {number} start_time In seconds since 1970, or 0 if unknown.
 * @property {string} input The start of the root's arguments.
 * @property {string[]} sessions
 * @property {string[]} users
 * @property {[name: string, value: ScoreValue][]} scores
 * @property {Hit[]} hits
 */

/** @typedef {{ path: string, field: string, excerpt: string }} Hit A place in a run that has the searched text. */

export {};
