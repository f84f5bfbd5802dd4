<?php
// classic.php, mended: consumers are counted by pid, and a request to stop is passed on to every child.

const SIZE = 3;
const MOST_CONSUMERS = 2000;
const SIGNALS = [SIGCHLD, SIGTERM, SIGINT];

function spawn(callable $work): int
{
    $pid = pcntl_fork();
    if ($pid === 0) {
        pcntl_sigprocmask(SIG_UNBLOCK, SIGNALS);
        $work();
        exit(0);
    }
    if ($pid < 0) {
        throw new RuntimeException('cannot fork');
    }
    return $pid;
}

$produce = fn () => usleep(200_000);
// Every third job takes ten seconds.
$consume = fn (int $job) => fn () => usleep($job % 3 === 2 ? 10_000_000 : 100_000);

// Signals wait until the loop asks for them, so none can slip in between a check and a wait.
pcntl_sigprocmask(SIG_BLOCK, SIGNALS);
$children = [];
$job = 0;
try {
    $children[spawn($produce)] = 'producer';
    do {
        while (($pid = pcntl_wait($status, WNOHANG)) > 0) {
            unset($children[$pid]);
        }
        while (count(array_keys($children, 'consumer')) < SIZE && $job < MOST_CONSUMERS) {
            $children[spawn($consume($job++))] = 'consumer';
        }
    } while ($children && !in_array(@pcntl_sigwaitinfo(SIGNALS), [SIGTERM, SIGINT], true));
} finally {
    foreach (array_keys($children) as $pid) {
        posix_kill($pid, SIGTERM);
    }
    while (pcntl_wait($status) > 0);
}
