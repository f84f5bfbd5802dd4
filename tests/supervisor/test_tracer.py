"""A traced program behaves as it would alone, and its processes live exactly as long as they do."""

import errno

import pytest

from forkcheck.kernel import seccomp, syscalls

SECOND = "struct.pack('2q', 1, 0)"
EPOLL = "e = select.epoll(); call = lambda: libc.epoll_wait(e.fileno(), ctypes.create_string_buffer(16), 1, {})\n"
TIMED_CALLS = {
    "epoll_wait": (EPOLL.format(1000), 0),
    "sigtimedwait": (f"call = lambda: libc.sigtimedwait(struct.pack('Q', 512) + bytes(120), None, {SECOND})\n", 11),
    "a socket's timeout": (
        f"a, b = socket.socketpair(); a.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, {SECOND})\n"
        "call = lambda: libc.read(a.fileno(), ctypes.create_string_buffer(1), 1)\n",
        errno.EAGAIN,
    ),
    "io_uring_enter": (
        f"""
ring = libc.syscall({syscalls.number("io_uring_setup")}, 1, ctypes.create_string_buffer(120))
if ring < 0: sys.exit(77)
timeout = ctypes.create_string_buffer({SECOND})
extra = struct.pack('3Q', 0, 0, ctypes.addressof(timeout))
call = lambda: libc.syscall({syscalls.number("io_uring_enter")}, ring, 0, 1, 9, extra, ctypes.c_long(24))
""",
        errno.ETIME,
    ),
}
REPORT = "began = time.monotonic(); print(ctypes.get_errno() if call() else 0, time.monotonic() - began)\n"
PESTER = """
def pester(parent=os.getpid()):
    while os.getppid() == parent:
        await_state(parent, 'S')
        os.kill(parent, signal.{})
        time.sleep(0.05)
pest = child(pester)
"""


@pytest.mark.parametrize(
    ("name", "mode"), [*((name, "traced") for name in TIMED_CALLS), ("epoll_wait", "stepped")], ids=str
)
def test_ignored_signals_neither_end_a_wait_nor_keep_it_from_timing_out(observe, name, mode):
    code, error = TIMED_CALLS[name]
    found = observe(code + PESTER.format("SIGCHLD") + REPORT + "os.kill(pest, 9)", mode)
    if found.status == 77:
        pytest.skip("the host has no io_uring")
    result, seconds = found.output.split()
    assert (int(result), float(seconds) >= 1) == (error, True)


def test_a_handled_signal_still_ends_a_wait(observe):
    code = "signal.signal(signal.SIGUSR1, lambda *_: None)\n" + EPOLL.format(-1) + PESTER.format("SIGUSR1")
    assert int(observe(code + REPORT + "os.kill(pest, 9)", "traced").output.split()[0]) == errno.EINTR


def test_a_stop_still_ends_a_wait(observe):
    stops = PESTER.format("SIGSTOP); time.sleep(0.02); os.kill(parent, signal.SIGCONT")
    found = observe(EPOLL.format(-1) + stops + REPORT + "sys.stdout.flush(); os._exit(0)", "traced")
    assert int(found.output.split()[0]) == errno.EINTR


def test_a_call_that_the_host_refuses_is_not_counted(observe):
    def like_docker():
        seccomp.install(["clone3"], 0x50000 | errno.ENOSYS)

    code = "for _ in range(3): (t := threading.Thread()).start(); t.join()"
    for options in ({}, {"preexec_fn": like_docker}):
        calls = observe(code, "stepped", **options).calls
        assert (calls["before thread"], calls["after thread"]) == (3, 3)


LEAVE_A_THREAD = """
def work():
    await_state(os.getpid(), 'Z')
    os.write(ready, b'!')
    {}
def leave():
    threading.Thread(target=work).start()
    libc.pthread_exit(0)
started, ready = os.pipe()
def start():
    pid = child(leave)
    os.read(started, 1)
    return pid
"""


@pytest.mark.parametrize("mode", ["traced", "sampled"])
def test_a_process_lives_until_its_last_thread_exits(observe, mode):
    code = LEAVE_A_THREAD.format("os.read(r, 1)") + "for _ in range(3): start()\n"
    code += "while open('seen').read() != '4': time.sleep(0.001)"
    assert observe(code, mode).most_alive == 4


@pytest.mark.parametrize("number", ["SIGKILL", "SIGTERM"])
def test_one_without_a_main_thread_is_dead_once_it_is_sent_a_fatal_signal(observe, number):
    code = LEAVE_A_THREAD.format("os.read(r, 1)") + f"for _ in range(10): os.kill(start(), signal.{number})"
    assert observe(code, "traced").most_alive == 2


def test_an_exec_in_another_thread_is_no_death(observe):
    code = """
started, ready = os.pipe(); os.set_inheritable(ready, True)
def leave():
    threading.Thread(target=os.execlp, args=('sh', 'sh', '-c', f'echo >&{ready}; exec sleep 100')).start()
    time.sleep(100)
for _ in range(2): child(leave); os.read(started, 1)
"""
    assert observe(code, "traced").most_alive == 3


def test_births_among_many_cost_few_looks_and_still_see_who_was_killed(observe):
    code = """
pids = [child(lambda: os.read(r, 1)) for _ in range(150)]
for pid in pids[:30]:
    os.kill(pid, signal.SIGTERM)
    child(lambda: os.read(r, 1))
"""
    found = observe(code, "traced")
    assert found.most_alive == 151
    assert found.looks < 150**2 / 10
