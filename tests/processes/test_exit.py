from support import lines, run, saved


def test_a_run_that_is_open_at_exit_is_saved_and_one_in_a_late_exit_hook_is_sent(logs, collector):
    program = """
        import atexit, threading
        atexit.register(agentic_function(lambda: 1, name="late"))
        began = threading.Event()
        threading.Thread(target=agentic_function(lambda: began.set() or time.sleep(60)), daemon=True).start()
        began.wait()
    """
    assert run(program, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url).stderr == ""
    assert [lines(path)[0]["status"] for path in saved(logs)] == ["running", "success"]
    assert collector.names() == ["late"]


def test_flush_on_root_delivers_before_the_host_freezes_the_process(collector):
    run(
        "agentic.configure(endpoint=sys.argv[1], flush_on_root=True); agentic_function(int)(); os._exit(0)",
        collector.url,
    )
    assert collector.names() == ["int"]
