"""A fresh process for each task, at most `workers` at a time. docs/tutorial.md finds its bug and fixes it."""

import multiprocessing
from concurrent.futures import Executor, ThreadPoolExecutor


def work(writer, function, arguments):
    try:
        writer.send((function(*arguments), None))
    except Exception as error:
        writer.send((None, error))


def run_in_worker(function, arguments):
    reader, writer = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.Process(target=work, args=(writer, function, arguments))
    worker.start()
    try:
        value, error = reader.recv()
    finally:
        worker.join()
    if error:
        raise error
    return value


class TinyPool(Executor):
    def __init__(self, workers):
        self.threads = ThreadPoolExecutor(workers)

    def submit(self, function, *arguments):
        return self.threads.submit(run_in_worker, function, arguments)

    def shutdown(self, wait=True, *, cancel_futures=False):
        self.threads.shutdown(wait, cancel_futures=cancel_futures)
