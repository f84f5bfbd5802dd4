"""Long-lived producers and consumers."""
