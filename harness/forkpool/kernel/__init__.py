"""What forkpool asks of Linux."""
