<?php
// The pool that many tutorials teach: one producer, and a counter that is meant to keep SIZE consumers at work.
// It has two bugs, which `forkcheck watch` finds. corrected.php mends them.

const SIZE = 3;
const MOST_CONSUMERS = 2000;

function spawn(callable $work): int
{
    $pid = pcntl_fork();
    if ($pid === 0) {
        $work();
        exit(0);
    }
    return $pid;
}

$produce = fn () => usleep(200_000);
// Every third job takes ten seconds.
$consume = fn (int $job) => fn () => usleep($job % 3 === 2 ? 10_000_000 : 100_000);

spawn($produce);
$running = 0;
for ($job = 0; $job < MOST_CONSUMERS; $job++) {
    spawn($consume($job));
    if (++$running >= SIZE) {
        pcntl_wait($status);
        $running--;
    }
}
