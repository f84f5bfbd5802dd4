"""The calls of a script, in the order of its plan. They follow `driver.owner`."""

from forkcheck.model.history import Called, Refused, Returned
from forkcheck.model.plan import (
    BusyThread,
    Cancel,
    Collect,
    Exit,
    Flow,
    Meet,
    Open,
    Pause,
    Resize,
    SecondPool,
    Settle,
    Shutdown,
    Submit,
)
from forkcheck.triage.export import callers, tasks
from forkcheck.triage.export.checks import Check
from forkcheck.triage.export.faults import SETTLE_MS, Faults
from forkcheck.triage.export.pools import spelling_of
from forkcheck.triage.export.source import Evidence, Lines, Unexportable, block, call, sleep, when

_CALLBACKS = {"quick": [], "slow": sleep(5), "raises": ['raise RuntimeError("the callback fails on purpose")']}


class Scenario:
    def __init__(self, evidence: Evidence, check: Check, turn: int) -> None:
        self._evidence, self._check = evidence, check
        plan = self._plan = evidence.plan
        self._may_restart = bool(evidence.history.contract.retries_under(plan.options) or check.at_task_start)
        self._pool = spelling_of(evidence)
        self._faults = Faults(evidence, turn, may_restart=self._may_restart)
        self.hook = self._faults.hook
        self.functions = list(self._faults.functions)
        self._has_errands = any(step.by == "callback" for step in plan.steps)
        self.functions += [["errands = []"]] if self._has_errands else []
        self.functions += (
            self._nesting() if any(batch.kinds & {"nested", "nested-kept"} for batch in plan.batches) else []
        )
        main = self._main()
        self.functions += [*([self._meet()] if Meet() in plan.steps else []), *main]

    def _main(self) -> list[Lines]:
        plan, check, last = self._plan, self._check, len(self._plan.steps) - 1
        setup = [f"signal.signal(signal.{name}, lambda *_: None)" for name in plan.handlers]
        life = [*self.hook, "futures, results = {}, {}" if check.before_exit else "futures = {}"]
        steps, ending = (
            [self._guarded(position) for position in range(last)],
            [*check.before_exit, *self._guarded(last)],
        )
        life += callers.in_order(plan, steps, ending if plan.lives == 1 else [])
        if plan.lives == 1:
            return [
                block(
                    "def scenario()",
                    ["global pool  # It is still there at the interpreter's exit.", *setup, *life],
                )
            ]
        forget = (
            block('for each in note("any").parent.glob("*.note")', ["each.unlink()"])
            if plan.faults or self._may_restart
            else []
        )
        loop = [*forget, "life()", "gc.collect()", *sleep(SETTLE_MS), "held.append(holdings())"]
        lives = ["held = []", *block(f"for _ in range({plan.lives})", loop), *check.after_lives]
        return [
            block("def life()", ["global pool", *life, "pool = None"]),
            block("def scenario()", [*setup, *lives, *ending]),
        ]

    def _guarded(self, position: int) -> Lines:
        """The step with its faults and its check. A call that raised in the run does not end the script."""
        check = self._check if position == self._evidence.step else Check([])
        lines = callers.handed_over(self._plan, position, self._step(position), self._pool)
        lines += callers.awaited(self._plan, position) + self._follow_up(position)
        if check.on_error or self._raised(position):
            handling = ["traceback.print_exc()", *check.on_error, *(["return"] if position == 0 else [])]
            lines = [*block("try", lines), *block("except Exception", handling)]
        faults_before, faults_after = (self._faults.at_call(event, position) for event in ("call", "return"))
        return [*check.before_step, *faults_before, *lines, *faults_after, *check.after_step]

    def _raised(self, position: int) -> bool:
        step = None
        for event in self._evidence.history.events:
            step = event.step if isinstance(event, Called) else step
            if step == position and isinstance(event, Refused | Returned) and event.error:
                return True
        return False

    def _step(self, position: int) -> Lines:
        match step := self._plan.steps[position]:
            case Open():
                return self._open()
            case Submit() if not isinstance(step, Flow):
                return self._submit(step, position)
            case Collect():
                return self._collect(step.how)
            case Meet():
                is_checked = position == self._evidence.step and self._evidence.invariant in ("parallel", "recovers")
                return [] if is_checked else [*self._collect(), f"outcome(meet, pool, {self._plan.size_at(position)})"]
            case Cancel():
                newest = f"for future in list(futures.values())[::-{step.stride}]"
                return block(newest, [self._pool.of("stop" if step.running else "cancel")])
            case Shutdown():
                return [*self._shutdown(step), *(["futures.clear()"] if step.mode == "kill" else [])]
            case SecondPool():
                *setup, opening = self._pool.opening(self._plan.workers, self._options())
                return [*setup, opening.replace("pool", "second", 1), *self._use_second(closes=not step.stays)]
            case BusyThread():
                return [f"in_background(lambda: keep_busy({step.does!r}, threading.Event()))"]
            case Resize():
                by = step.workers - self._plan.size_at(position - 1)
                return [self._pool.of("resize", workers=step.workers, verb="shrink" if by < 0 else "grow", by=abs(by))]
            case Pause() | Settle():
                return sleep(step.duration_ms if isinstance(step, Pause) else SETTLE_MS)
            case Exit():
                return ['raise RuntimeError("the owner fails on purpose")'] if step.how == "exception" else []
        raise Unexportable(f"a script has no way to write the call {step.name}")

    def _shutdown(self, step: Shutdown) -> Lines:
        if step.block:
            return ["with_block.close()"]
        return (
            ["pool = None", "gc.collect()"]
            if step.mode == "drop"
            else self._pool.of(f"shutdown-{step.mode}").splitlines()
        )

    def _follow_up(self, position: int) -> Lines:
        """What the main thread does within a step, whoever has made its call."""
        earlier, step = self._plan.steps[:position], self._plan.steps[position]
        if isinstance(step, Open) and any(isinstance(each, Shutdown) and each.block for each in self._plan.steps):
            return ["with_block.enter_context(pool)"]
        is_first_end = isinstance(step, Shutdown) and not any(isinstance(each, Shutdown) for each in earlier)
        return self._use_second(closes=True) if is_first_end and SecondPool(stays=True) in earlier else []

    def _use(self, count: int) -> str:
        submit = self._pool.of("submit", task="abs", argument="-1", timeout=None, callbacks="")
        return f"[future.{self._pool.of('result')}() for future in [{submit} for _ in range({count})]]"

    def _use_second(self, *, closes: bool) -> Lines:
        lines = [self._use(self._plan.workers), *(self._shutdown(Shutdown()) if closes else [])]
        return [line.replace("pool.", "second.") for line in lines]

    def _nesting(self) -> list[Lines]:
        options = self._options() if self._evidence.subject.is_factory else {}
        return [
            block("def own_pool()", [*self._pool.opening(1, options), "return pool"]),
            ["kept_pool = functools.cache(lambda pid: own_pool())"],
            block("def use_own_pool(pool, closes)", [self._use(1), *when(["closes"], self._shutdown(Shutdown()))]),
        ]

    def _options(self) -> dict[str, str]:
        return {name: repr(value) for name, value in self._plan.options.items()}

    def _open(self) -> Lines:
        plan, options = self._plan, self._options()
        if plan.initializer != "none":
            body = [*self._check.in_initializer, *tasks.INITIALIZERS.get(plan.initializer, [])]
            self.functions.append(block("def initializer()", body))
            options["initializer"] = "initializer"
        return self._pool.opening(plan.workers, options)

    def _meet(self) -> Lines:
        submit = self._pool.of("submit", task="take_a_second", argument="None", timeout=None, callbacks="")
        body = [f"futures = [{submit} for _ in range(size)]"]
        return block(
            "def meet(pool, size)", [*body, f"return [future.{self._pool.of('result')}() for future in futures]"]
        )

    def _submit(self, batch: Submit, position: int) -> Lines:
        first = self._plan.first_tasks[position]
        name = "task" if len(self._plan.batches) == 1 else f"task_{first}"

        def extras(event: str) -> Lines:
            return [
                *(self._check.at_task_start if event == "task-start" else []),
                *self._faults.at_task(event, position),
            ]

        self.functions.append(tasks.function_of(name, batch, first, extras, may_restart=self._may_restart))
        numbers, argument = call("range", first or None, first + batch.count), tasks.argument_of(batch, first)
        if batch.via != "submit":
            return self._map(batch, name, numbers, argument)
        if batch.callback == "stalling":
            raise Unexportable("a script has no way to write a stalling-callback")
        callback = None if batch.callback == "none" else f"{batch.callback}_callback"
        errand = block("with suppress(IndexError)", ["errands.pop().run()"]) if self._has_errands else []
        function = block(f"def {callback}(_)", [*errand, *_CALLBACKS.get(batch.callback, [])])
        if callback and function not in self.functions:
            self.functions.append(function)
        use, timeout = ("submit", None) if batch.timeout_ms is None else ("task-timeout", batch.timeout_ms / 1000)
        callbacks = f", callback={callback}, error_callback={callback}" if callback else ""
        submit = self._pool.of(use, task=name, argument=argument, timeout=timeout, callbacks=callbacks)
        body = [f"futures[number] = {submit}"]
        if callback and "callback" in self._pool.forms:
            body.append(self._pool.of("callback", future="futures[number]", callback=callback))
        body += sleep(batch.gap_ms)
        if batch.threads > 1:
            return [*block("def submit(number)", body), f"from_threads({batch.threads}, {numbers}, submit)"]
        return block(f"for number in {numbers}", body)

    def _map(self, batch: Submit, name: str, numbers: str, argument: str) -> Lines:
        if batch.timeout_ms is not None and self._evidence.subject.pool != "joblib":
            raise Unexportable("a script has no way to write this pool's timed-map")
        is_list = batch.input == "list"
        arguments = numbers if argument == "number" else f"[{argument} for number in {numbers}]"
        setup = [] if is_list else ["answered = threading.Event()"]
        limit = "" if batch.timeout_ms is None else f", timeout={batch.timeout_ms / 1000:g}"
        mapped = self._pool.of(
            batch.via,
            via=batch.via.replace("-", "_"),
            task=name,
            arguments=arguments if is_list else f"generate({arguments}, {batch.input!r}, answered)",
            kind="list" if is_list else "iter",
            chunk=f", chunksize={batch.chunk}" if batch.chunk else "",
            size=batch.chunk,
            keywords=", buffersize=2" * batch.buffered + ", timeout=0.002" * (batch.read == "in-time") + limit,
        )
        mapped = f"feeding_back({mapped}, answered)" if batch.input == "feedback" else mapped
        if batch.read in ("first", "nothing"):
            taking = f"outcome(lambda: next(iter({mapped})))"
            return [*setup, taking if batch.read == "first" else f"unread_{name} = outcome(lambda: {mapped})"]
        taken = f"outcome(lambda: {'sorted' if batch.via == 'imap-unordered' else 'list'}({mapped}))"
        if not self._check.before_exit:
            return [*setup, taken]
        keep = when(["isinstance(values, list)"], [f"results.update(itertools.zip_longest({numbers}, values))"])
        is_meant_to_raise = batch.input == "raising" or batch.read == "in-time" or bool(limit)
        failed = [] if is_meant_to_raise else block("else", [f"results[{numbers}[0]] = values"])
        return [*setup, f"values = {taken}", *keep, *failed]

    def _collect(self, how: str = "result") -> Lines:
        if how == "uncollected":
            return ["futures.clear()"]
        waiting = {
            "wait": "concurrent.futures.wait(futures.values())",
            "as-completed": "list(concurrent.futures.as_completed(futures.values()))",
        }
        take = f"outcome(future.{self._pool.of('result')})"
        body = [f"{take[:-1]}, 0.001)"] if how == "result-timeout" else []
        body.append(f"results[number] = {take}" if self._check.before_exit else take)
        # A cancel is only for the tasks whose results have not been taken.
        forget = ["futures.clear()"] if any(isinstance(step, Cancel) for step in self._plan.steps) else []
        return [
            *([waiting[how]] if how in waiting else []),
            *block("for number, future in futures.items()", body),
            *forget,
        ]
