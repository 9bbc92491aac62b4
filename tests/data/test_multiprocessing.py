"""Importing `rtensor.multiprocessing` changes how a process pickles tensors, so each program has an interpreter."""

import textwrap

import pytest

import rtensor as torch
from processes import output_of

METHODS = ["fork", "spawn", "forkserver"]


@pytest.fixture
def run(tmp_path):
    def run(functions, main):
        head = "import os, sys, signal, time, rtensor as torch, rtensor.multiprocessing as mp\n"
        body = textwrap.indent(textwrap.dedent(main), "    ")
        (path := tmp_path / "program.py").write_text(
            f"{head}{textwrap.dedent(functions)}\nif __name__ == '__main__':\n{body}"
        )
        output_of(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')")

    return run


@pytest.mark.parametrize("method", METHODS)
def test_arguments_queues_pipes_and_pools_share(run, method):
    functions = """
        def child(argument, temporary, inbox, pipe, outbox):
            argument += temporary
            whole, part = inbox.get()
            assert whole.untyped_storage()._cdata == part.untyped_storage()._cdata
            part += 2
            pipe.recv().data.add_(3)
            outbox.put(torch.arange(5))

        def double(x):
            return x.mul_(2)
    """
    main = f"""
        context = mp.get_context({method!r})
        a, b, c = torch.zeros(3).share_memory_(), torch.zeros(2, 2), torch.nn.Parameter(torch.zeros(1))
        inbox, outbox, (ours, theirs) = context.Queue(), context.Queue(), context.Pipe()
        process = context.Process(target=child, args=(a, torch.ones(3), inbox, theirs, outbox))
        process.start()
        inbox.put((b, b.t()[1]))
        ours.send(c)
        process.join()
        assert (process.exitcode, a.tolist(), b.tolist(), c.item()) == (0, [1] * 3, [[0, 2]] * 2, 3)
        assert outbox.get().tolist() == [0, 1, 2, 3, 4]  # though its sender has gone
        with context.Pool(1) as pool:
            assert pool.apply(double, [a]).data_ptr() == a.data_ptr() and a.tolist() == [2] * 3
    """
    run(functions, main)


def test_thousands_of_tensors_need_few_descriptors(run):
    functions = """
        def produce(queue):
            for number in range(1500):
                queue.put(torch.full((100,), number))
    """
    main = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        context = mp.get_context("fork")
        process = context.Process(target=produce, args=[queue := context.Queue()])
        process.start()
        before = len(os.listdir("/dev/fd"))
        kept = [queue.get() for _ in range(1500)]
        process.join()
        assert [x.unique().item() for x in kept] == list(range(1500))
        del kept
        assert len(os.listdir("/dev/fd")) <= before and not any("rtensor" in name for name in os.listdir("/dev/shm"))
    """
    run(functions, main)


def test_hogwild_and_the_autocast_cache(run):
    functions = """
        def train(rank, model):
            optimizer, x = torch.optim.SGD(model.parameters(), 0.1), torch.eye(2)
            for _ in range(100):
                optimizer.zero_grad()
                (model(x) - 3).square().mean().backward()
                optimizer.step()
    """
    main = """
        model = torch.nn.Linear(2, 1).share_memory()
        with torch.autocast("cpu"):
            before = model(torch.eye(2))
            context = mp.spawn(train, (model,), nprocs=2, join=False)
            while not context.join():
                pass
            after = model(torch.eye(2))
        assert (before < 2).all() and (after - 3).abs().max() < 0.1
    """
    run(functions, main)


def test_a_failure_stops_the_other_processes(run):
    functions = """
        def fail(rank, how):
            if rank == 0:
                time.sleep(200)
            if how == "raise":
                raise ValueError("long " * 50_000)
            os.kill(os.getpid(), signal.SIGKILL) if how == "kill" else sys.exit(7)

        def failure(how):
            try:
                mp.start_processes(fail, (how,), 2, start_method="fork")
            except mp.ProcessException as error:
                assert error.error_index == 1 and not mp.active_children()
                return error
    """
    main = """
        error = failure("raise")
        assert isinstance(error, mp.ProcessRaisedException) and "ValueError: long" in str(error)
        assert (failure("exit").exit_code, failure("kill").signal_name) == (7, "SIGKILL")
    """
    run(functions, main)


def test_sharing_keeps_values_and_views_and_forks_allocate_apart(run):
    main = """
        x = torch.arange(6.0)
        view = x[2:]
        assert not x.is_shared() and x.share_memory_() is x and view.is_shared() and x.storage().is_shared()
        view += 1
        assert x.tolist() == [0, 1, 3, 4, 5, 6] and not x.clone().is_shared()
        assert torch.empty(0).share_memory_().is_shared()
        try:
            x.resize_(100)
        except RuntimeError as error:
            assert "shared memory" in str(error)
        assert len(x) == 6
        wait, go = os.pipe()
        if not (child := os.fork()):
            os.read(wait, 1)
            torch.zeros(6).share_memory_()
            os._exit(0)
        y = torch.ones(6).share_memory_()
        os.write(go, b".")
        os.waitpid(child, 0)
        assert y.sum() == 6
    """
    run("", main)


def test_files(run, tmp_path):
    path = str(tmp_path / "values")
    run("", f"torch.from_file({path!r}, True, 4, dtype=torch.int16).copy_(torch.arange(4))")
    private = torch.from_file(path, size=3, dtype=torch.int16)
    assert private.add_(1).tolist() == [1, 2, 3] and not private.is_shared()
    assert torch.ShortStorage.from_file(path, size=4).tolist() == [0, 1, 2, 3]
    assert bytes(torch.UntypedStorage.from_file(path, nbytes=8)) == (tmp_path / "values").read_bytes()
    with pytest.raises(RuntimeError, match="expected at least 12 bytes"):
        torch.from_file(path, size=3)
    with pytest.raises(RuntimeError, match="from_file"):
        torch.from_file(path + "-absent", size=1)
