"""What could wake a run in which every thread sleeps."""

import fcntl
import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

READ = "os.read(r, 1)"
PAIR = "a, b = socket.socketpair()\n"
LISTENER = "s = socket.socket(socket.AF_UNIX); s.bind('door'); s.listen()\n"
SEMAPHORE = "s = ctypes.c_void_p(libc.sem_open(name := b'/NAME', os.O_CREAT, 0o600, 0))\n"
SIGNALFD = "select.select([libc.signalfd(-1, struct.pack('Q', 1 << 14) + bytes(120), 0)], [], [])"
TIMERFD = "t = libc.timerfd_create(1, 0); libc.timerfd_settime(t, 0, struct.pack('4q', 0, 0, {}, 0), None)\n"
FUTEX_WAITV = (
    "word = ctypes.c_int(); libc.syscall(449, struct.pack('QQII', 0, ctypes.addressof(word), 130, 0), 1, 0, {}, 1)"
)
IDLE, BLOCKED = ["nothing", False], ["nothing", True]
SIGNAL, OUTSIDE, BLOCKED_OUTSIDE = ["signal", False], ["outside", False], ["outside", True]

RESTS = {
    "a child whose output nobody reads": ("child(lambda: os.write(w, bytes(2**20))); os.wait()", BLOCKED),
    "its own pipe": (READ, IDLE),
    "a lock": ("lock = threading.Lock(); lock.acquire(); lock.acquire()", BLOCKED),
    "a socket pair": (PAIR + "a.recv(1)", IDLE),
    "an outside socket that nobody waits on": ("s = socket.create_server(('127.0.0.1', 0)); " + READ, IDLE),
    "a poll": (PAIR + "p = select.poll(); p.register(r, 1); p.register(a, 1); p.poll()", IDLE),
    "an epoll set": ("e = select.epoll(); e.register(r, 1); e.register(os.eventfd(0), 1); e.poll()", IDLE),
    "a child's pidfd": (f"select.select([libc.syscall(434, child(lambda: {READ}), 0)], [], [])", IDLE),
    "a FIFO with no name": ("os.mkfifo('f'); r = os.open('f', os.O_RDWR); os.unlink('f'); " + READ, IDLE),
    "its own file lock": ("fcntl.flock(f := open('f', 'w'), 2); fcntl.flock(open('f'), 2)", BLOCKED),
    "an unlinked semaphore": (SEMAPHORE + "libc.sem_unlink(name); libc.sem_wait(s)", BLOCKED),
    "a cancelled alarm": ("signal.alarm(100); signal.alarm(0); " + READ, IDLE),
    "an alarm that has rung": ("signal.signal(14, print); signal.setitimer(0, 0.001); " + READ, IDLE),
    "a timerfd that is not set": (TIMERFD.format(0) + "os.read(t, 8)", IDLE),
    "a main thread that exited": (f"threading.Thread(target=lambda: {READ}).start(); libc.pthread_exit(0)", IDLE),
    "futex_waitv": (FUTEX_WAITV.format(None), BLOCKED),
    "pause": ("signal.pause()", SIGNAL),
    "sigwait": ("signal.sigwait([15])", SIGNAL),
    "signalfd": (SIGNALFD, SIGNAL),
    "an alarm with no handler": (f"child(lambda: (signal.alarm(100), {READ})); os.wait()", OUTSIDE),
    "a stray SIGALRM": ("signal.signal(14, print); signal.alarm(99); signal.raise_signal(14); " + READ, OUTSIDE),
    "an interval timer": ("signal.setitimer(signal.ITIMER_REAL, 100); " + READ, OUTSIDE),
    "a POSIX timer": ("libc.timer_create(1, None, ctypes.create_string_buffer(8)); " + READ, OUTSIDE),
    "a timerfd": (TIMERFD.format(100) + "os.read(t, 8)", OUTSIDE),
    "SIGIO": ("fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid()); " + READ, OUTSIDE),
    "inotify": ("os.read(libc.inotify_init(), 99)", OUTSIDE),
    "a named FIFO": ("os.mkfifo('f'); r = os.open('f', os.O_RDWR); " + READ, OUTSIDE),
    "a listener": (LISTENER + "e = select.epoll(); e.register(r, 1); e.register(s, 1); e.poll()", OUTSIDE),
    "a stranger's pidfd": ("select.select([r, libc.syscall(434, os.getppid(), 0)], [], [])", OUTSIDE),
    "a named semaphore": (SEMAPHORE + "libc.sem_wait(s)", BLOCKED_OUTSIDE),
    "a futex in a file": (
        "f = open('f', 'w+'); f.truncate(99); m = mmap.mmap(f.fileno(), 0)\n"
        "s = ctypes.byref(ctypes.c_char.from_buffer(m)); libc.sem_init(s, 1, 0); libc.sem_wait(s)",
        BLOCKED_OUTSIDE,
    ),
}


@pytest.fixture
def semaphore():
    yield (name := uuid.uuid4().hex)
    for path in Path("/dev/shm").glob(f"sem.*{name}"):
        path.unlink()


@pytest.mark.parametrize("case", RESTS)
def test_a_rest_is_judged_by_what_each_thread_waits_for(observe, semaphore, case):
    code, rest = RESTS[case]
    found = observe(code.replace("NAME", semaphore), stdin=subprocess.DEVNULL)
    assert found.rest == rest, found.output


@pytest.mark.parametrize(
    ("code", "rest"),
    [
        (LISTENER + "s.accept()", IDLE),
        (SIGNALFD, IDLE),
        (SEMAPHORE.replace("NAME", "mp-NAME") + "libc.sem_wait(s)", BLOCKED),
        (SEMAPHORE + "libc.sem_wait(s)", BLOCKED_OUTSIDE),
        ("signal.alarm(100); signal.pause()", OUTSIDE),
    ],
    ids=["listener", "signalfd", "multiprocessing", "named semaphore", "alarm"],
)
def test_a_pool_has_no_clients_and_gets_no_signals(observe, semaphore, code, rest):
    assert observe(code.replace("NAME", semaphore), "pool").rest == rest


@pytest.mark.parametrize("code", ["os.read(0, 1)", "select.select([r, 0], [], [])"])
def test_input_may_come_from_the_user(observe, code):
    reading, writing = os.pipe()
    with open(reading), open(writing, "w"):
        assert observe(code, stdin=reading).rest == OUTSIDE


def test_a_pipe_that_the_run_writes_to_may_have_another_writer(observe):
    reading, writing = os.pipe()
    with open(reading), open(writing, "w"):
        assert observe("os.open('/proc/self/fd/0', os.O_WRONLY); os.read(0, 1)", stdin=reading).rest == OUTSIDE


@pytest.mark.parametrize("mode", ["program", "pool"])
def test_a_server_may_yet_accept(observe, mode):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("door")
        server.listen()
        assert observe("s = socket.socket(socket.AF_UNIX); s.connect('door'); s.recv(1)", mode).rest == OUTSIDE


def test_a_stranger_may_hold_a_file_lock(observe):
    with open("f", "w") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        assert observe("fcntl.flock(f := open('f'), 1); fcntl.flock(open('f'), 2)").rest == BLOCKED_OUTSIDE


def test_an_alarm_is_a_pending_timeout(observe):
    (seconds,) = observe("signal.alarm(1000); " + READ).timeouts
    assert 800 < seconds <= 1000


INTERRUPTED = "child(lambda: await_state(os.getppid(), 'S'))\n"
MANY_SOCKETS = "for _ in range(1100): socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, bytes(16))\n"
TIMEOUT = PAIR + "a.setsockopt(socket.SOL_SOCKET, socket.{}, struct.pack('2q', 0, 200000))\n"


@pytest.mark.parametrize(
    "code",
    [
        TIMEOUT.format("SO_RCVTIMEO") + "libc.read(a.fileno(), bytes(9), 9)",
        TIMEOUT.format("SO_SNDTIMEO") + "libc.write(a.fileno(), bytes(2**22), 2**22)",
        TIMEOUT.format("SO_RCVTIMEO") + MANY_SOCKETS + "libc.read(a.fileno(), bytes(9), 9)",
        INTERRUPTED + "libc.usleep(300000)",
        INTERRUPTED + "libc.poll(None, 0, 300)",
        FUTEX_WAITV.format("struct.pack('2q', *divmod(time.monotonic_ns() + 2 * 10**8, 10**9))"),
    ],
    ids=[
        "receive",
        "send",
        "many sockets",
        "restarted sleep",
        "restarted poll",
        "futex_waitv",
    ],
)
def test_a_wait_with_a_timeout_is_no_rest(observe, code):
    found = observe(code)
    assert (found.rest, found.status) == (None, 0), found.output
