"""Runs this interpreter's own test_concurrent_futures with forkpool's executor in place of the standard one.

    python tests/forkpool/likeness/cpython_suite.py [PATTERN]

Only the tests named below may fail, and each of those only for its stated reason.
"""

import concurrent.futures
import gc
import re
import sys
import unittest

import forkpool

# They use private fields that only the standard executor has.
PRIVATE = {
    "test_del_shutdown": "_executor_manager_thread",
    "test_shutdown_no_wait": "_call_queue",
    "test_shutdown_deadlock_pickle": "_executor_manager_thread",
    "test_traceback": "_RemoteTraceback",
    "test_saturation": "_processes",  # which a fresh worker enters a moment after the task that calls for it
    "test_processes_terminate": "_processes",
    # It puts a failure into the start of the standard executor's second thread, and expects a broken pool.
    "test_python_finalization_error": "mul() missing",
}
# Some tests run a script, which imports the executor for itself.
PRELUDE = "import concurrent.futures, forkpool; concurrent.futures.ProcessPoolExecutor = forkpool.ProcessPoolExecutor\n"


class Result(unittest.TestResult):
    def stopTest(self, test):
        super().stopTest(test)
        gc.collect()  # a test that failed may have left an executor in its traceback


def each_test(suite):
    for member in suite:
        yield from each_test(member) if isinstance(member, unittest.TestSuite) else [member]


def main(pattern=""):
    from test import support
    from test.support import script_helper

    run_script = script_helper.assert_python_ok
    script_helper.assert_python_ok = lambda flag, source, **options: run_script(flag, PRELUDE + source, **options)
    concurrent.futures.ProcessPoolExecutor = forkpool.ProcessPoolExecutor
    found = each_test(unittest.defaultTestLoader.loadTestsFromName("test.test_concurrent_futures"))
    chosen = [test for test in found if re.search(r"\.(ProcessPool|FailingInitializerResources)", test.id())]
    if not chosen:
        return "This Python was installed without test.test_concurrent_futures."
    suite, result = unittest.TestSuite(test for test in chosen if re.search(pattern, test.id())), Result()
    del chosen  # the tests expect to be collected, with their queues, as they finish
    support.verbose = 0
    suite.run(result)
    excused = unexpected = 0
    for test, report in result.failures + result.errors:
        reason = PRIVATE.get(test.id().rpartition(".")[2])
        if reason and reason in report:
            excused += 1
        else:
            unexpected += 1
            print(test.id(), report, sep="\n")
    print(f"{result.testsRun} run, {len(result.skipped)} skipped, {excused} differ as expected, {unexpected} failed")
    return int(unexpected > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
