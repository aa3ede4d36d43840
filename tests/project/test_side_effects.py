from support import run


def test_importing_has_no_side_effects():
    done = run("""
        import threading
        from opentelemetry import trace
        loaded = [m for m in sys.modules if m.startswith(("agentic.cli", "click", "rich", "grpc", "openai", "urllib3"))]
        print(threading.active_count(), loaded, os.path.exists("agentic"))
        agentic_function(lambda: 1)()
        print(type(trace.get_tracer_provider()).__name__)
    """)
    assert done.stdout == "1 [] False\nProxyTracerProvider\n"


def test_importing_loads_no_wire_format_and_no_integration():
    done = run("""
        print(sorted(m for m in sys.modules if m.startswith(("agentic._formats.", "agentic._integrations."))))
    """)
    assert done.stdout == "[]\n"


def test_a_program_that_exports_loads_only_what_it_uses(collector):
    program = """
        agentic.configure(endpoint=sys.argv[1])
        agentic_function(int)()
        unused = "grpc pydantic agentic._replay agentic._tracing.other_spans agentic._store.prune"
        print(agentic.flush(30), [name for name in unused.split() if name in sys.modules])
    """
    assert run(program, collector.url).stdout == "True []\n"


def test_a_traced_program_imports_nothing_of_the_viewer_the_analysis_or_the_command():
    done = run("""
        agentic.configure(max_log_bytes=1)
        agentic.instrument()

        @agentic_function
        def main():
            with agentic.session("s"), agentic.step("pay", kind="tool"):
                agentic.annotate(step=1)
            return agentic.Runtime(lambda blocks, **_: "ok").exec("go")

        main()
        main.context.save("run.jsonl")
        agentic.score("good", 1, trace_id=main.context.trace_id)
        assert agentic.recover and agentic.load("run.jsonl").tree() and agentic.flush()
        print([m for m in sys.modules if m.startswith(("agentic._viewer", "agentic._analysis", "agentic.cli"))])
    """)
    assert done.stdout == "[]\n"


def test_tracing_leaves_a_seeded_programs_random_numbers_alone():
    done = run("import random; random.seed(1); agentic_function(int)(); print(random.random())")
    assert done.stdout == "0.13436424411240122\n"
