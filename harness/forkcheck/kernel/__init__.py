"""What forkcheck asks of Linux. No other package uses ctypes or parses /proc."""
