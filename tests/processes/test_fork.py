import pytest

from support import lines, run, saved


@pytest.mark.parametrize("method", ["os.fork", "fork", "spawn", "pool"])
def test_a_child_process_exports_and_saves_its_own_calls_and_only_those(method, logs, any_collector):
    program = """
        import multiprocessing
        agentic.configure(endpoint=sys.argv[2], protocol=sys.argv[3])

        @agentic_function
        def child(): pass

        @agentic_function
        def parent(method):
            agentic_function(lambda: 1, name="before")()
            if method == "os.fork":
                if os.fork():
                    return os.wait()
                child()
            elif method == "pool":
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    pool.apply(child)
            else:
                process = multiprocessing.get_context(method).Process(target=child)
                process.start()
                process.join()

        if __name__ == "__main__":
            agentic_function(lambda: 1, name="warm")()
            assert agentic.flush()
            parent(sys.argv[1])
    """
    run(program, method, any_collector.url, any_collector.protocol)
    assert any_collector.names() == ["before", "child", "parent", "warm"]
    assert [[line["name"] for line in lines(path)] for path in saved(logs)] == [
        ["warm"],
        ["parent", "before"],
        ["child"],
    ]


def test_a_server_that_forks_without_telling_python_exports_from_its_child(collector):
    program = """
        import ctypes
        agentic.configure(endpoint=sys.argv[1])
        agentic_function(int)()
        assert agentic.flush()
        time.sleep(0.05)
        sys.setswitchinterval(100)  # the child has no other thread to hand the interpreter to yet
        if ctypes.PyDLL(None).fork() == 0:
            agentic_function(str)()
            os._exit(0 if agentic.flush() else 1)
        assert os.wait()[1] == 0
    """
    run(program, collector.url)
    assert collector.names() == ["int", "str"]
    assert len({span.span_id for span in collector.spans}) == 2
