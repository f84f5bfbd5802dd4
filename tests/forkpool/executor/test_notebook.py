"""Output in Jupyter, through a real kernel."""


def test_what_a_task_prints_goes_to_the_cell_that_submitted_it(output):
    source = """
        import collections, subprocess
        from jupyter_client.manager import start_new_kernel
        manager, client = start_new_kernel(stderr=subprocess.DEVNULL)
        try:
            client.execute("import forkpool; pool = forkpool.Pool(1)")
            cell = "pool.submit(print, {0}).result(); list(pool.map(print, [{0}]))"
            cells = {client.execute(cell.format(number)): number for number in (1, 2)}
            printed = collections.defaultdict(list)
            while sum(map(len, printed.values())) < 4:
                message = client.get_iopub_msg(timeout=60)
                if message["msg_type"] == "stream" and message["content"]["name"] == "stdout":
                    printed[cells.get(message["parent_header"]["msg_id"])] += message["content"]["text"].split()
            print(dict(printed))
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
    """
    assert output(source) == "{1: ['1', '1'], 2: ['2', '2']}\n"
